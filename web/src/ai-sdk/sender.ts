import { DefaultChatTransport, type ChatTransport, type UIMessage, type UIMessageChunk } from "ai";
import { appError, asChatError, ChatError, failureOf, refusalOf } from "../chat/errors.ts";
import type { Accepted, OnBusy, SendOptions } from "../chat/follower.ts";
import { oneAtATime } from "../chat/order.ts";
import { isCurrent, openTurn, seenOf } from "../chat/view.ts";
import { confirm, sameParts, type Base, type Rewrite } from "./drafts.ts";
import type { OwnRequest, Replica } from "./replica.ts";

type Call<Message extends UIMessage> = Parameters<ChatTransport<Message>["sendMessages"]>[0];

/** What a request was made from, as the page stood when the user acted. */
interface Intent<Message extends UIMessage> {
  call: Call<Message>;
  base: Base;
  rewrite?: Rewrite<Message>;
  added: Message[];
  onBusy: OnBusy;
  key?: string;
}

export const onBusyHeader = "Lastword-On-Busy";

/** Takes a page's changes to the gateway, one at a time and in the order that the user made them. */
export class Sender<Message extends UIMessage> {
  readonly #replica: Replica<Message>;
  /** Runs a change after the earlier ones, with the chat connected. */
  readonly inOrder = oneAtATime(() => this.#replica.hold());

  constructor(replica: Replica<Message>) {
    this.#replica = replica;
  }

  /** Stores the drafts without asking for an answer. It waits for a running answer to end. */
  storeDrafts(): Promise<void> {
    const { drafts, follower } = this.#replica;
    const owner = { waits: false };
    const base = this.#replica.base();
    const { messages } = this.#replica.snapshot;
    if (!drafts.unsent) return Promise.resolve();
    drafts.added = [];
    drafts.rewrite = { messages, base, owner };
    this.#replica.refresh();
    return this.inOrder(async () => {
      try {
        await follower.catchUp();
        const wasCurrent = isCurrent(base.seen, await follower.until((view) => !openTurn(view)));
        // An empty list clears the chat, however much of it was loaded.
        const list =
          messages.length > 0 ? await this.#anchored(messages, base) : { messages, complete: true };
        const stored = await follower.put(list.messages, base.seen, list.complete ? "complete" : undefined);
        if (wasCurrent) confirm({ base, messages }, stored);
      } finally {
        drafts.release(owner, () => false);
        this.#replica.refresh();
      }
    });
  }

  /** Stores this page's tool results, and its decisions if asked to. Call it in order. */
  async storeResults(decisions: boolean): Promise<void> {
    const { follower, results } = this.#replica;
    const view = await follower.catchUp();
    if (openTurn(view) || !(decisions ? results.any : results.anyOutput)) return;
    const { messages, seen } = this.#replica.settled();
    const forget = results.forgetLater({ outputs: true, decisions });
    try {
      await follower.put(results.over(messages, { decisions }), seen);
      forget();
    } catch (cause) {
      // A result cannot be made again, so it is kept for the next try unless its call has closed.
      if (asChatError(cause).code === "already_resolved") forget();
      else if (decisions) results.forgetLater({ decisions })();
      throw cause;
    } finally {
      this.#replica.refresh();
    }
  }

  /** Makes a chat request. The stream ends once the page shows the answer as it ended. */
  request(call: Call<Message>): ReadableStream<UIMessageChunk> {
    const replica = this.#replica;
    const { view } = replica.follower;
    const chosen = (new Headers(call.headers).get(onBusyHeader) ??
      replica.options.onBusy ??
      "queue") as OnBusy;
    const base = replica.base();
    const own: OwnRequest = { waits: false, answered: false, cancel: new AbortController() };
    if (call.trigger === "regenerate-message") replica.drafts.takeBack();
    const { rewrite, added } = replica.drafts.take(own);
    const adds = !rewrite && added.length > 0;
    const continues = !rewrite && !adds && call.messages.at(-1)?.role === "assistant";
    own.waits = adds && chosen === "queue" && replica.busy;
    const intent: Intent<Message> = {
      call,
      base,
      rewrite,
      added,
      // An edit or a regenerate replaces what is being answered, so there is nothing to wait for.
      onBusy: adds || chosen === "reject" ? chosen : continues ? "reject" : "interrupt",
      // Pages that continue the same turn share a key, so they start one turn between them.
      key: continues && view?.turn ? `continue-${view.turn.turn_id}` : undefined,
    };
    replica.requests.add(own);
    replica.clearError();

    const { readable, writable } = new TransformStream<UIMessageChunk, UIMessageChunk>();
    const writer = writable.getWriter();
    // The AI SDK may stop reading at any time. The request goes on, since its drafts must be settled.
    this.#run(own, intent, (chunk) => writer.write(chunk).catch(() => {}))
      .then(
        () => writer.close(),
        (error: unknown) => writer.abort(error),
      )
      .catch(() => {});
    return readable;
  }

  async #run(own: OwnRequest, intent: Intent<Message>, write: (chunk: UIMessageChunk) => Promise<void>) {
    const replica = this.#replica;
    const { drafts, follower } = replica;
    const { signal } = own.cancel;
    const release = replica.hold();
    const forgetDecisions = replica.results.forgetLater({ decisions: true });
    let chunks: AsyncGenerator<UIMessageChunk, number> | undefined;
    let failure: ChatError | undefined;
    try {
      const accepted = await this.inOrder(async () => {
        const wasCurrent = isCurrent(intent.base.seen, follower.view);
        const receipt = await this.#send(own, intent);
        chunks = follower.answer(receipt, signal);
        // The gateway has the request, so it is no failure if the page stays cut off for long.
        await follower.catchUp(receipt.seq).catch(() => {});
        if (drafts.rewrite?.owner === own) drafts.rewrite = undefined;
        else if (intent.rewrite && wasCurrent) confirm(intent.rewrite, seenOf(follower.view));
        replica.refresh();
        return receipt;
      });
      await this.#read(own, accepted, chunks!, write);
    } catch (cause) {
      const stopped = signal.aborted || asChatError(cause).code === "withdrawn";
      if (!stopped) throw (failure = asChatError(cause));
      throw new DOMException("The request was stopped.", "AbortError");
    } finally {
      const unsent = failure !== undefined || !(await own.receipt);
      const isNew = (message: Message): boolean => !replica.snapshot.entries.has(message.id);
      drafts.release(own, (message) => unsent && isNew(message));
      if (unsent) this.#keepRefusedEdit(intent);
      forgetDecisions();
      replica.endRequest(own, failure);
      release();
    }
  }

  /** Puts back an edit that the conversation did not take, so that the user's words are not lost. */
  #keepRefusedEdit({ rewrite, base }: Intent<Message>): void {
    const { drafts, snapshot } = this.#replica;
    const last = rewrite?.messages.at(-1);
    if (!rewrite || !last || drafts.rewrite) return;
    if (sameParts(snapshot.entries.get(last.id)?.message, last)) return;
    drafts.rewrite = { messages: rewrite.messages, base };
  }

  async #send(
    own: OwnRequest,
    { call, base, rewrite, added, onBusy, key }: Intent<Message>,
  ): Promise<Accepted> {
    const replica = this.#replica;
    const { signal } = own.cancel;
    await replica.follower.catchUp(0, signal);
    // A result is stored before the request that uses it. If the route refuses that, the tool does not run again.
    await this.storeResults(false);

    let { seen } = base;
    let complete = false;
    if (!rewrite && added.length > 0) {
      const settled = replica.settled();
      const messages = [...replica.results.over(settled.messages), ...added];
      call = { ...call, messages, trigger: "submit-message", messageId: undefined };
      seen = settled.seen;
    } else if (rewrite) {
      const list = await this.#anchored(call.messages, base);
      call = { ...call, messages: list.messages };
      complete = list.complete;
    }
    const { body, init } = await this.#prepare(call);
    // An app that sends only its last few messages means the model to get only those.
    const trimmed = body.messages?.[0]?.id !== call.messages[0]?.id;
    const history = trimmed ? undefined : complete ? "complete" : "whole";
    const sent = replica.follower.send(body, { seen, history, onBusy, key, init, signal });
    own.receipt = sent.then(
      (receipt) => (replica.tools.ownRequest = receipt).request_id,
      () => undefined,
    );
    const accepted = await sent;
    own.waits = Boolean(accepted.queued) && onBusy === "queue";
    return accepted;
  }

  /**
   * Leaving messages out at the start of a request drops nothing, unless the list is complete. So a list that
   * lacks the first message that was loaded gets the earlier ones put before it.
   */
  async #anchored(messages: Message[], { first }: Base): Promise<{ messages: Message[]; complete: boolean }> {
    if (first === undefined || messages[0]?.id === first) return { messages, complete: first === undefined };
    const { follower } = this.#replica;
    await follower.loadEarlier();
    const { messages: entries, next } = follower.view!;
    const at = entries.findIndex(({ id }) => id === first);
    const earlier = entries.slice(0, Math.max(at, 0)).flatMap(({ message }) => message ?? []);
    return { messages: [...earlier, ...messages], complete: at >= 0 && !next };
  }

  /** Has the AI SDK build the request, with the app's `body`, `headers` and `prepareSendMessagesRequest`. */
  async #prepare(
    call: Call<Message>,
  ): Promise<{ body: { messages?: Message[] }; init: SendOptions["init"] }> {
    const { headers, credentials, body, prepareSendMessagesRequest } = this.#replica.options;
    let init: RequestInit = {};
    const keep: typeof fetch = async (_url, made = {}) => ((init = made), new Response(""));
    const builder = new DefaultChatTransport({
      headers,
      credentials,
      body,
      prepareSendMessagesRequest,
      fetch: keep,
    });
    await builder.sendMessages(call).catch((cause: unknown) => Promise.reject(appError(cause)));
    return { body: JSON.parse(init.body as string) as object, init };
  }

  async #read(
    own: OwnRequest,
    { request_id }: Accepted,
    chunks: AsyncGenerator<UIMessageChunk, number>,
    write: (chunk: UIMessageChunk) => Promise<void>,
  ): Promise<void> {
    let errorText: string | undefined;
    let next = await chunks.next();
    for (; !next.done; next = await chunks.next()) {
      own.waits = false;
      own.answered = true;
      if (next.value.type === "error") errorText ??= next.value.errorText;
      else await write(next.value);
    }
    const view = await this.#replica.follower.catchUp(next.value, own.cancel.signal);
    const failure = (view.refusal ?? view.turn)?.request_id === request_id ? failureOf(view) : undefined;
    if (failure) throw failure;
    if (errorText === undefined) return;
    // An error chunk has no code, so only its words tell a withdrawal from a failure.
    const withdrawn = new ChatError("withdrawn");
    if (errorText === withdrawn.message) throw withdrawn;
    throw refusalOf(view, request_id) ?? new ChatError("agent_error", { message: errorText });
  }
}
