import type { ChatStatus, UIMessage, UIMessageChunk } from "ai";
import { appError, asChatError, failureOf, type ChatError } from "../chat/errors.ts";
import { Changes } from "../chat/changes.ts";
import { Follower } from "../chat/follower.ts";
import { openTurn, seenOf, type Seen, type View } from "../chat/view.ts";
import { callApp } from "../errors.ts";
import { ClientTools } from "./client-tools.ts";
import { Drafts, type Base } from "./drafts.ts";
import { LiveAnswer } from "./live-answer.ts";
import type { ChatSnapshot, FlatOptions } from "./options.ts";
import { ToolResults } from "./tool-results.ts";

/** A chat request of this page's that has not ended. */
export interface OwnRequest {
  /** True while it waits behind another answer. */
  waits: boolean;
  /** True once its answer has begun. */
  answered: boolean;
  readonly cancel: AbortController;
  /** Set when it is sent. It resolves with the request's id, or with nothing if the gateway did not take it. */
  receipt?: Promise<string | undefined>;
}

const sameItems = (a: readonly unknown[], b: readonly unknown[]): boolean =>
  a.length === b.length && a.every((item, index) => item === b[index]);

/**
 * This page's copy of a chat. What it shows is always worked out from the gateway's conversation, with the
 * live answer and this page's drafts laid over it. So once the drafts are stored, every page shows the same.
 */
export class Replica<Message extends UIMessage> {
  options: FlatOptions<Message>;
  snapshot!: ChatSnapshot<Message>;
  /** The gateway's messages, with the live answer and this page's tool results. */
  stored: Message[] = [];
  /** This page's messages that are on their way to the queue. */
  waiting: Message[] = [];
  /** The AI SDK's own queue, which `experimental_queue` fills. */
  heldBack: Message[] = [];

  readonly follower: Follower<Message, UIMessageChunk>;
  readonly drafts = new Drafts<Message>();
  readonly results = new ToolResults();
  readonly tools: ClientTools<Message>;
  readonly requests = new Set<OwnRequest>();
  readonly changes = new Changes();

  readonly #live: LiveAnswer<Message>;
  readonly #onFree: () => void;
  /** The app's `messages`. They stand in for the conversation until the gateway has one. */
  #initial: Message[];
  #view: View<Message> | undefined;
  #entries: ChatSnapshot<Message>["entries"] = new Map();
  #ownError: ChatError | undefined;
  #turnError: { turnId: string | undefined; error: ChatError | undefined } | undefined;
  #holds = 0;
  #unfollow: (() => void) | undefined;

  /** `onFree` is called when something that kept the page from sending is over: a turn, a request or a cut. */
  constructor(id: string, options: FlatOptions<Message>, onFree: () => void) {
    this.options = options;
    this.#onFree = onFree;
    this.#initial = options.messages ?? [];
    // The follower reads each option when it needs it, so it sees those of the latest render.
    const latest = new Proxy(options, { get: (_, name) => Reflect.get(this.options, name) as unknown });
    this.follower = new Follower("ai-sdk", id, latest);
    this.tools = new ClientTools(this.follower);
    this.#live = new LiveAnswer(
      this.follower,
      (chunk) => this.#onChunk(chunk),
      () => this.refresh(),
    );
    this.refresh();
  }

  get busy(): boolean {
    return this.requests.size > 0 || openTurn(this.#view) !== undefined;
  }

  /** Keeps the chat connected until the returned function is called. */
  hold(): () => void {
    if (this.#holds++ === 0) this.#unfollow = this.follower.subscribe(() => this.#onFollowerChange());
    let held = true;
    return () => {
      if (!held) return;
      held = false;
      if (--this.#holds > 0) return;
      this.#unfollow?.();
      this.#live.stop();
      this.#syncTools();
    };
  }

  /** The gateway's messages without the exchange that is being answered, which may yet be refused. */
  settled(): { messages: Message[]; seen: Seen } {
    const entries = this.#view?.messages ?? [];
    const seen = seenOf(this.#view);
    if (entries.length === 0) return { messages: this.#initial, seen };
    let end = entries.length;
    if (openTurn(this.#view)) {
      const running = entries.findLastIndex(({ status }) => status === "running");
      const before = entries.slice(0, running < 0 ? end : running);
      end = before.findLastIndex(({ role }) => role === "assistant") + 1;
    }
    const head = end === entries.length ? seen.head : (entries[end - 1]?.version ?? null);
    return {
      messages: entries.slice(0, end).flatMap(({ message }) => message ?? []),
      seen: { ...seen, head },
    };
  }

  /** The view that the messages on this page come from. */
  base(): Base {
    const view = this.#view;
    const first = view?.next ? view.messages.find(({ message }) => message)?.id : undefined;
    return this.drafts.rewrite?.base ?? { seen: seenOf(view), first };
  }

  /** Records that the page wants these messages in place of those that it shows. */
  replace(messages: Message[]): void {
    this.drafts.replace(messages, this.stored, this.base());
    this.refresh();
  }

  endRequest(own: OwnRequest, failure: ChatError | undefined): void {
    this.requests.delete(own);
    if (failure) this.fail(failure);
    else this.refresh();
    this.#onFree();
  }

  /** Shows a failure of something that this page did. */
  fail(cause: unknown): ChatError {
    this.#ownError = asChatError(cause);
    this.refresh();
    return this.#ownError;
  }

  clearError(): void {
    this.#ownError = undefined;
    if (this.#turnError) this.#turnError.error = undefined;
    this.refresh();
  }

  refresh(): void {
    this.#syncTools();
    const view = this.#view;
    const entries = view?.messages ?? [];
    const live = this.#live.message;
    const folded = entries.flatMap(
      ({ status, message }) => (status === "running" && live) || (message ?? []),
    );
    this.stored = this.results.over(entries.length > 0 ? folded : this.#initial);

    const queue = view?.queue ?? [];
    const queued = queue.map(({ id }) => id);
    const { shown, waiting } = this.drafts.over(this.stored, queued);
    this.waiting = waiting;
    const last = this.snapshot as ChatSnapshot<Message> | undefined;
    const allQueued = [...queue, ...waiting.map((message) => ({ id: message.id, message }))];
    const error = this.follower.error ?? this.#ownError ?? (this.busy ? undefined : this.#turnError?.error);
    const next: ChatSnapshot<Message> = {
      messages: last && sameItems(last.messages, shown) ? last.messages : shown,
      status: this.#status(error),
      error,
      loading: !view,
      connection: this.follower.phase,
      hasEarlier: Boolean(view?.next),
      dropped: view?.dropped ?? 0,
      entries: this.#entries,
      queue: last && sameItems(last.queue, allQueued) ? last.queue : allQueued,
      hasUnsent: this.drafts.unsent,
      title: view?.title ?? undefined,
      metadata: view?.metadata ?? undefined,
      experimental_queuedMessages: this.heldBack,
    };
    if (last && sameItems(Object.values(last), Object.values(next))) return;
    this.snapshot = next;
    this.changes.notify();
  }

  /** A rewrite hides the gateway's messages, and the AI SDK drops the result of a call that it cannot see. */
  #syncTools(): void {
    const runs = this.#holds > 0 && !this.drafts.rewrite && this.options.onToolCall;
    this.tools.sync(runs ? (call) => this.#runTool(call) : undefined);
  }

  #status(error: ChatError | undefined): ChatStatus {
    if (openTurn(this.#view)) return this.#live.message?.parts.length ? "streaming" : "submitted";
    if (this.requests.size === 0) return error ? "error" : "ready";
    return [...this.requests].some(({ answered }) => answered) ? "streaming" : "submitted";
  }

  #onFollowerChange(): void {
    const [before, view] = [this.#view, this.follower.view];
    const isBack = this.follower.phase === "live" && this.snapshot.connection !== "live";
    if (isBack && ["unavailable", "timeout"].includes(this.#ownError?.code ?? "")) this.#ownError = undefined;
    this.#view = view;
    if (view && view !== before) this.#adopt(view, before);
    this.#live.sync();
    this.refresh();
    const ended =
      view?.turn?.finished_at && (openTurn(before) || view.turn.turn_id !== before?.turn?.turn_id);
    if (before && (ended || isBack)) this.#onFree();
  }

  #adopt(view: View<Message>, before: View<Message> | undefined): void {
    this.#entries = new Map(view.messages.map((entry) => [entry.id, entry]));
    this.drafts.confirmAdded(view);
    if (!openTurn(view) && view.messages.length > 0) {
      this.#initial = [];
      this.results.forgetSettled(this.settled().messages);
    }
    const turnId = view.turn?.turn_id;
    if (before && (turnId !== before.turn?.turn_id || view.head !== before.head)) {
      // The chat has moved on. A refused edit would hide that, and an old error would mislead.
      if (!this.drafts.rewrite?.owner) this.drafts.rewrite = undefined;
      if (!this.drafts.unsent) this.#ownError = undefined;
    }
    const last = view.messages.at(-1);
    const failedHere = view.refusal || last?.role !== "assistant" || last.turn_id === turnId;
    const error = failedHere ? failureOf(view) : undefined;
    if (!error) this.#turnError = undefined;
    else if (!this.#turnError || this.#turnError.turnId !== turnId) this.#turnError = { turnId, error };
  }

  async #runTool(call: Parameters<NonNullable<FlatOptions<Message>["onToolCall"]>>[0]): Promise<void> {
    try {
      await this.options.onToolCall?.(call);
    } catch (cause) {
      callApp(this.options.onError, this.fail(appError(cause)));
    }
  }

  /** The AI SDK calls `onData` for the answers that this page asked for. This calls it for the others. */
  #onChunk(chunk: UIMessageChunk): void {
    if (this.requests.size > 0 || !chunk.type.startsWith("data-")) return;
    callApp(this.options.onData as (part: unknown) => void, chunk);
  }
}
