import { asError, fromProblem, LastwordError } from "./errors.ts";
import { asToken, backOff, resolve, within } from "./http.ts";
import type { Problem } from "./protocol.ts";

/** Where the gateway is, and how to get its token. */
export interface GatewayOptions {
  /** The gateway's base URL. It may have a path, and in a browser it may be relative to the page. */
  url: string | URL;
  /** Called for the first request, and again whenever the gateway refuses the token. */
  getToken(): string | Promise<string>;
  /** After this long with no byte, keep-alives included, the connection is replaced. 40 s by default. */
  staleMs?: number;
  /** A stand-in for the global. */
  fetch?: typeof fetch;
}

/** One answer that is being read, by the names that a Stop can give for it. */
interface Reading {
  name: string | undefined;
  opened: Promise<unknown>;
}

const firstTryMs = 60_000;
const forever = new AbortController().signal;

/** The route's own answers name their turn. The gateway's refusals and a proxy's do not. */
const turnOf = (response: Response): string | null => response.headers.get("Lastword-Turn");

/** The requests of a framework's client, made to outlast tokens, links and nodes. */
export class Answers {
  readonly #options: GatewayOptions;
  readonly #staleMs: number;
  readonly #readings = new Map<string, Reading>();
  #token: string | undefined;

  constructor(options: GatewayOptions) {
    this.#options = options;
    this.#staleMs = options.staleMs ?? 40_000;
  }

  /**
   * Fetches an answer. Its body has each event once, however often the connection is replaced.
   * `chatPath` is where the chat's `stream` and `stop` are, and `name` what the request is known by.
   */
  async open(chatPath: string, path: string, init: RequestInit, name?: string): Promise<Response> {
    const cancel = new AbortController();
    const signal = AbortSignal.any([cancel.signal, init.signal ?? forever]);
    const connect = (position: string, forMs: number): Promise<Response> => {
      const headers = new Headers(init.headers);
      headers.set("Lastword-Position", position);
      return position === "start"
        ? this.#call(path, { ...init, headers, signal }, forMs)
        : this.#call(`${chatPath}/stream`, { credentials: init.credentials, headers, signal }, forMs);
    };
    const opened = connect("start", firstTryMs);
    const reading: Reading = {
      name,
      opened: opened.then((response) => (reading.name = turnOf(response) || name)).catch(() => {}),
    };
    const before = this.#readings.get(chatPath);
    this.#readings.set(chatPath, reading);
    const first = await opened;
    if (first.status !== 200) {
      if (before && this.#readings.get(chatPath) === reading) this.#readings.set(chatPath, before);
      return first;
    }

    const pieces = this.#follow(first, (position) => connect(position, Infinity), signal);
    const body = new ReadableStream<string>({
      async pull(controller) {
        const { done, value } = await pieces.next();
        if (cancel.signal.aborted) return;
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: () => cancel.abort(),
    });
    return new Response(body.pipeThrough(new TextEncoderStream()), { headers: first.headers });
  }

  /** Cancels the turn that this client last read in a chat, or the open one if it has read none. */
  async stop(chatPath: string, field: string, init: RequestInit): Promise<void> {
    const reading = this.#readings.get(chatPath);
    const stop = (name?: string): Promise<{ seq: number }> =>
      this.json(`${chatPath}/stop`, { ...init, method: "POST", body: JSON.stringify({ [field]: name }) });
    if ((await stop(reading?.name)).seq > 0 || !reading) return;
    // The Stop may have overtaken its request.
    await reading.opened;
    await stop(reading.name);
  }

  /** Makes a request that is safe to repeat, and throws a refusal as a LastwordError. */
  async json<Body>(path: string, init: RequestInit): Promise<Body> {
    const response = await this.#call(path, init, firstTryMs);
    if (!response.ok) throw await refusal(response);
    return (await response.json()) as Body;
  }

  /** Yields events only once the position after them has come, since a resume starts from that. */
  async *#follow(
    response: Response,
    connect: (position: string) => Promise<Response>,
    signal: AbortSignal,
  ): AsyncGenerator<string, void> {
    for (let position = "start", idleRounds = 0; ; idleRounds++) {
      let held = "";
      for await (const line of this.#lines(response, signal)) {
        if (line.startsWith("data:")) held += `${line}\n\n`;
        if (!line.startsWith("id: ")) continue;
        if (held) yield held;
        [position, held, idleRounds] = [line.slice("id: ".length), "", 0];
        if (position === "end") return;
      }
      await pause(idleRounds, signal);
      response = await connect(position);
      if (response.status === 204) return;
      if (!response.ok) throw await refusal(response);
    }
  }

  /** Ends when the connection does, for whatever reason, or falls silent. */
  async *#lines(response: Response, signal: AbortSignal): AsyncGenerator<string, void> {
    const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
    try {
      for (let unfinished = ""; ;) {
        const read = await within(this.#staleMs, signal, () => reader.read()).catch(() => undefined);
        if (read?.value === undefined) return;
        const lines = read.value.split("\n");
        lines[0] = unfinished + lines[0];
        unfinished = lines.pop()!;
        yield* lines;
      }
    } finally {
      reader.cancel().catch(() => {});
    }
  }

  /** Repeats a request until the gateway or the route has answered it, for about `forMs`. */
  async #call(path: string, init: RequestInit, forMs: number): Promise<Response> {
    const signal = init.signal ?? forever;
    const deadline = performance.now() + forMs;
    for (let tries = 0; ; tries++) {
      const lastTry = performance.now() >= deadline;
      try {
        const response = await within(this.#staleMs, signal, (limit) =>
          this.#withToken(path, { ...init, signal: AbortSignal.any([signal, limit]) }),
        );
        if (lastTry || turnOf(response) || ![429, 502, 503, 504].includes(response.status)) return response;
        void response.body?.cancel();
      } catch (cause) {
        signal.throwIfAborted();
        // fetch reports the network with a TypeError. Anything else is getToken's own refusal.
        const offline = cause instanceof TypeError || asError(cause).code === "timeout";
        if (lastTry || (!offline && forMs !== Infinity)) throw cause;
      }
      await pause(tries + 1, signal);
    }
  }

  async #withToken(path: string, init: RequestInit): Promise<Response> {
    const fresh = this.#token === undefined;
    const token = this.#token ?? asToken(await this.#options.getToken());
    const headers = new Headers(init.headers);
    // Authorization is left to the app's own login.
    headers.set("Lastword-Token", (this.#token = token));
    const response = await (this.#options.fetch ?? fetch)(resolve(this.#options, path), { ...init, headers });
    if (![401, 403].includes(response.status) || turnOf(response)) return response;
    this.#token = undefined;
    if (fresh) return response;
    void response.body?.cancel();
    return this.#withToken(path, init);
  }
}

async function pause(round: number, signal: AbortSignal): Promise<void> {
  await backOff(Math.min(250 * 2 ** round, 10_000), signal);
  signal.throwIfAborted();
}

async function refusal(response: Response): Promise<LastwordError> {
  const body = (await response.json().catch(() => undefined)) as { error?: Problem } | undefined;
  return body?.error?.code
    ? fromProblem(body.error)
    : new LastwordError("unavailable", `the gateway answered HTTP ${response.status}`);
}
