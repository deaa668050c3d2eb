import { afterEach, beforeEach, vi } from "vitest";
import { createClient } from "../src/index.ts";

export function fakeTheClock() {
  beforeEach(() => void vi.useFakeTimers());
  afterEach(() => {
    vi.useRealTimers();
    vi.restoreAllMocks();
    vi.unstubAllGlobals();
  });
}

export const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);

export const refusal = (status, code, details = {}) =>
  Response.json({ error: { code, message: code, ...details } }, { status });

export const emptyState = { status: "idle", turn: null, pending_jobs: [], approvals: [] };

/** A gateway in memory, reachable over fake sockets and fake SSE, that a test can break at will. */
export class FakeGateway {
  tokens = new Set(["old"]);
  forbidden = new Set();
  logs = new Map();
  peers = new Set<Peer>();
  received = [];
  requests = [];
  connections = 0;
  silent = false;
  onCommand = (_frame): object | undefined => ({ type: "ok" });
  onRequest = (_path, _call) => refusal(404, "not_found");

  publish(session, ...events) {
    const log = this.log(session);
    for (const event of events) log.push({ ...event, seq: log.length + 1 });
    for (const peer of this.peers) peer.catchUp(session);
  }

  log(session) {
    if (!this.logs.has(session)) this.logs.set(session, []);
    return this.logs.get(session);
  }

  broadcast(frame) {
    for (const peer of this.peers) peer.emit(frame);
  }

  drop(code = 1006) {
    for (const peer of this.peers) peer.hangUp(code);
  }

  /** Connects a client whose token is `app.token`. */
  connect(options = {}) {
    const app = { token: "old", asked: 0 };
    const client = createClient({
      url: "http://gateway.test/base/",
      getToken: () => (app.asked++, app.token),
      timing: { jitter: false },
      WebSocket: socketClass(this),
      fetch: async (url, call) => this.#fetch(url, call),
      ...options,
    });
    return { client, app };
  }

  #fetch(url, call) {
    const token = call.headers.Authorization.slice("Bearer ".length);
    this.requests.push({ url: url.href, token, body: call.body && JSON.parse(call.body) });
    if (!this.tokens.has(token)) return refusal(401, "token_stale");
    if (call.headers.Accept !== "text/event-stream") return this.onRequest(url.pathname, call);
    const session = decodeURIComponent(url.pathname.split("/").at(-2));
    if (this.forbidden.has(session)) return refusal(403, "forbidden");
    const start = (stream) => {
      const write = (frame) => {
        // Split mid-frame, and so sometimes mid-character, as a network would.
        const bytes = new TextEncoder().encode(`data: ${JSON.stringify(frame)}\r\n\r\n`);
        for (let at = 0; at < bytes.length; at += 7) stream.enqueue(bytes.slice(at, at + 7));
      };
      const peer = new Peer(this, write, () => stream.close());
      call.signal.addEventListener("abort", () => this.peers.delete(peer));
      peer.subscribe({ session, cursor: url.searchParams.get("cursor") });
    };
    return new Response(new ReadableStream({ start }));
  }
}

class Peer {
  cursors = new Map();

  constructor(
    private gateway: FakeGateway,
    private write,
    private close,
  ) {
    gateway.peers.add(this);
    gateway.connections++;
  }

  emit(frame) {
    if (!this.gateway.silent) this.write(frame);
  }

  hangUp(code) {
    this.gateway.peers.delete(this);
    this.close(code);
  }

  receive(frame) {
    const { type, id, session } = frame;
    this.gateway.received.push(frame);
    if (type === "auth") {
      if (this.gateway.tokens.has(frame.token)) this.emit({ type: "ready", id, heartbeat_ms: 15_000 });
      else this.hangUp(4401);
    } else if (type === "unsubscribe") {
      this.cursors.delete(session);
      this.emit({ type: "ok", id });
    } else if (type !== "subscribe") {
      const answer = this.gateway.onCommand(frame);
      if (answer) this.emit({ ...answer, id, session });
    } else if (this.gateway.forbidden.has(session)) {
      this.emit({ type: "error", id, session, code: "forbidden", message: "not yours" });
    } else this.subscribe(frame);
  }

  subscribe({ id = undefined, session, cursor }) {
    const head = this.gateway.log(session).length;
    const reset = Number(cursor) > head;
    this.emit({ type: "subscribed", id, session, head, status: "idle", reset });
    this.cursors.set(session, reset ? 0 : Number(cursor ?? 0));
    this.catchUp(session);
    this.emit({ type: "synced", session, seq: head, cursor: `${head}`, state: emptyState });
  }

  catchUp(session) {
    const log = this.gateway.log(session);
    const events = log.slice(this.cursors.get(session) ?? log.length);
    if (events.length === 0) return;
    this.cursors.set(session, log.length);
    this.emit({ type: "events", session, cursor: `${log.length}`, events });
  }
}

function socketClass(gateway) {
  return class extends EventTarget {
    #fire = (type, fields = {}) =>
      queueMicrotask(() => this.dispatchEvent(Object.assign(new Event(type), fields)));
    #peer = new Peer(
      gateway,
      (frame) => this.#fire("message", { data: JSON.stringify(frame) }),
      (code) => this.#fire("close", { code }),
    );

    constructor(url) {
      super();
      gateway.url = url;
      this.#fire("open");
    }

    send(text) {
      if (gateway.peers.has(this.#peer)) this.#peer.receive(JSON.parse(text));
    }

    close() {
      this.#peer.hangUp(1005);
    }
  };
}

export const delta = (text, fields = {}) => ({ type: "assistant.delta", text, ...fields });

/** Subscribes, and records what comes. */
export function record(client, session = "s", options = {}) {
  const seen = { phases: [], frames: [], text: "", stop: () => {} };
  seen.stop = client.subscribe(session, {
    onPhase: (phase) => seen.phases.push(phase),
    onFrame(frame) {
      seen.frames.push(frame);
      for (const event of frame.events ?? []) seen.text += event.text ?? "";
    },
    ...options,
  });
  return seen;
}
