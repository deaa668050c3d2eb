import type { HttpAgent, Interrupt, Message, State } from "@ag-ui/client";
import { Changes } from "../chat/changes.ts";
import { asChatError, failureOf, type ChatError } from "../chat/errors.ts";
import { Follower, type Accepted } from "../chat/follower.ts";
import { openTurn, seenOf, type Seen, type Turn, type View } from "../chat/view.ts";
import { callApp, isTransient } from "../errors.ts";
import { withTimeout } from "../http.ts";
import { Drafts } from "./drafts.ts";
import { idsOf, isAnswer, messagesOf } from "./messages.ts";
import type { LastwordAgentConfig, ThreadSnapshot } from "./options.ts";
import { Playback } from "./playback.ts";
import type { RunEvent } from "./runs.ts";
import { copy, equal } from "./values.ts";

/** One of this page's requests for a run. */
export interface Sent {
  readonly runId: string;
  /** Resolves with nothing if the gateway did not take it. */
  readonly receipt: Promise<Accepted | undefined>;
  /** The `seq` of its turn's ending, once that has been read. */
  end: number;
  /** Aborts if the page stops reading before the ending. */
  readonly reading: AbortSignal;
}

/** A call of `runAgent` that has not returned. A middleware may make several requests for it. */
export interface OwnRun {
  waits: boolean;
  readonly reading: AbortController;
  /** Ends the tries to send it. */
  readonly sending: AbortController;
  sent?: Sent;
}

const checkLinkMs = 5_000;

export const unloaded: ThreadSnapshot = {
  loading: true,
  connection: "connecting",
  error: undefined,
  entries: new Map(),
  queue: [],
  hasEarlier: false,
  dropped: 0,
  hasUnsent: false,
  title: undefined,
  metadata: undefined,
};

/**
 * Keeps an agent's fields equal to its thread. The messages are always worked out from the gateway's
 * conversation, with the live answer and the app's drafts laid over it.
 */
export class Replica {
  readonly agent: HttpAgent;
  readonly threadId: string;
  readonly follower: Follower<Message, RunEvent>;
  readonly drafts = new Drafts();
  readonly playback = new Playback(this);
  readonly runs = new Set<OwnRun>();
  readonly sent = new Set<Sent>();
  readonly changes = new Changes();
  snapshot = unloaded;
  /** The gateway's messages, with the live answer. */
  stored: Message[];

  /** The app's first messages. They stand in for the conversation until the gateway has one. */
  #initial: Message[];
  #view: View<Message> | undefined;
  /** The messages and the state as they were last given to the agent, to tell what the app has changed. */
  #shown: Message[];
  #state: { value: State; startSeq: number };
  #entries = unloaded.entries;
  #ownError: ChatError | undefined;
  #turnError: ChatError | undefined;
  #holds = 0;
  #unfollow: (() => void) | undefined;

  constructor(agent: HttpAgent, config: LastwordAgentConfig) {
    this.agent = agent;
    this.threadId = agent.threadId;
    this.follower = new Follower("ag-ui", agent.threadId, {
      ...config,
      getToken: () => config.getToken(),
      headers: () => agent.headers,
    });
    // What the user has said since the last answer is a draft, and must not give way to the conversation.
    const given = idsOf(config.initialMessages ?? []);
    const last = agent.messages.findLastIndex(({ id, role }) => role !== "user" || given.has(id));
    this.stored = this.#shown = this.#initial = copy(agent.messages.slice(0, last + 1));
    this.#state = { value: copy(config.initialState ?? {}), startSeq: 0 };
  }

  get seen(): Seen {
    return seenOf(this.#view);
  }

  get busy(): boolean {
    return this.runs.size > 0 || openTurn(this.#view) !== undefined;
  }

  /** True if the app has changed the agent's state since a run last did. */
  get hasOwnState(): boolean {
    return !equal(this.agent.state, this.#state.value);
  }

  /** Keeps the thread connected until the returned function is called. */
  hold(): () => void {
    if (this.#holds++ === 0) {
      this.#unfollow = this.follower.subscribe(() => this.#onFollowerChange());
    }
    let held = true;
    return () => {
      if (!held) return;
      held = false;
      if (--this.#holds > 0) return;
      this.#unfollow?.();
      this.playback.stop();
    };
  }

  /** Waits until the page is connected, and has the thread's messages and its state. */
  async catchUp(signal: AbortSignal): Promise<void> {
    await this.follower.catchUp(0, signal);
    while (!this.playback.caughtUp) {
      // If the events do not come, the follower finds out whether the socket has died, and gives up in time.
      await withTimeout(checkLinkMs, signal, (limit) =>
        this.changes.until(() => this.playback.caughtUp, limit),
      ).catch(() => this.follower.catchUp(Infinity, signal));
    }
  }

  /** The gateway's messages without the exchange that is being answered, which may yet be refused. */
  settled(): { messages: Message[]; seen: Seen } {
    if (!openTurn(this.#view)) return { messages: this.stored, seen: this.seen };
    const entries = this.#view!.messages;
    const running = entries.findIndex(({ status }) => status === "running");
    const kept = entries.slice(
      0,
      entries.slice(0, running < 0 ? undefined : running).findLastIndex(isAnswer) + 1,
    );
    return { messages: messagesOf(kept), seen: { ...this.seen, head: kept.at(-1)?.version ?? null } };
  }

  /** Finds the request of this page's that a turn answers. A turn may be seen before its receipt. */
  async ownRunOf(turn: Turn): Promise<Sent | undefined> {
    for (const sent of this.sent) {
      const receipt = await sent.receipt;
      if (!receipt || sent.end < turn.start_seq) this.sent.delete(sent);
      else if (receipt.turn_id === turn.turn_id) return sent;
      else if (!receipt.turn_id && receipt.request_id === turn.request_id && receipt.after < turn.start_seq) {
        // A later turn may answer the same message again.
        sent.end = Math.min(sent.end, turn.start_seq);
        return sent;
      }
    }
    return undefined;
  }

  /** Gives the agent the state of the turn that started at a `seq`, unless it has that of a later one. */
  showState(state: State, startSeq: number): void {
    if (startSeq < this.#state.startSeq || this.#moved) return;
    this.#state = { value: copy(state), startSeq };
    if (equal(this.agent.state, state)) return;
    this.agent.state = copy(state);
    this.#tell("onStateChanged");
    this.changes.notify();
  }

  /** Gives the agent the state that a turn started with, unless that turn has set one already. */
  showInputState(state: State, startSeq: number): void {
    if (startSeq > this.#state.startSeq) this.showState(state, startSeq);
  }

  /** Shows a failure of something that this page did. */
  fail(cause: unknown): ChatError {
    const error = (this.#ownError = asChatError(cause));
    this.refresh();
    return error;
  }

  /** Forgets this page's own failure. That of the latest turn is every device's, until the thread moves on. */
  clearError(): void {
    this.#ownError = undefined;
    this.refresh();
  }

  /** Makes drafts of what the app has done to the agent's messages, by whatever means. */
  capture(): void {
    if (this.#moved || equal(this.agent.messages, this.#shown)) return;
    this.#shown = copy(this.agent.messages);
    this.drafts.replace(this.#shown, this.stored, this.seen);
  }

  refresh(): void {
    if (this.#moved) return;
    this.capture();
    const { agent, drafts, follower, playback, snapshot: last } = this;
    const view = this.#view;
    this.stored = view?.messages.length ? this.#withLiveAnswer(view) : this.#initial;
    const queued = idsOf(view?.queue ?? []);
    const { shown, waiting } = drafts.over(this.stored, queued);
    const queue = [...(view?.queue ?? []), ...waiting.map((message) => ({ id: message.id, message }))];
    const next: ThreadSnapshot = {
      loading: !playback.loaded,
      connection: follower.phase,
      error: follower.error ?? this.#ownError ?? (this.busy ? undefined : this.#turnError),
      entries: this.#entries,
      queue: equal(queue, last.queue) ? last.queue : queue,
      hasEarlier: Boolean(view?.next),
      dropped: view?.dropped ?? 0,
      hasUnsent: drafts.unsent,
      title: view?.title ?? undefined,
      metadata: view?.metadata ?? undefined,
    };
    const names = Object.keys(next) as (keyof ThreadSnapshot)[];
    if (names.some((name) => next[name] !== last[name])) this.snapshot = next;
    agent.isRunning = this.busy;
    this.#show(shown);
    this.changes.notify();
  }

  /** True once the app has pointed the agent at another thread. */
  get #moved(): boolean {
    return this.agent.threadId !== this.threadId;
  }

  /** The app gets copies, which it may change in place. A message that is the same keeps its object. */
  #show(messages: Message[]): void {
    const { agent } = this;
    this.#shown = messages;
    if (equal(agent.messages, messages)) return;
    const held = new Map(agent.messages.map((message) => [message.id, message]));
    agent.messages = messages.map((each) =>
      equal(held.get(each.id), each) ? held.get(each.id)! : copy(each),
    );
    this.#tell("onMessagesChanged");
  }

  #tell(name: "onMessagesChanged" | "onStateChanged"): void {
    const { agent } = this;
    for (const subscriber of agent.subscribers) {
      callApp(() => void subscriber[name]?.({ messages: agent.messages, state: agent.state, agent }));
    }
  }

  #withLiveAnswer(view: View<Message>): Message[] {
    const { live } = this.playback;
    const first = view.messages.findIndex(({ status }) => status === "running");
    if (!live || live.turnId !== openTurn(view)?.turn_id || first < 0) return messagesOf(view.messages);
    const later = view.messages.slice(first).filter(({ status }) => status !== "running");
    return [...messagesOf(view.messages.slice(0, first)), ...live.messages, ...messagesOf(later)];
  }

  #onFollowerChange(): void {
    // The app changed the messages that it was shown, so those are compared before the view moves.
    this.capture();
    const [before, view] = [this.#view, this.follower.view];
    this.#view = view;
    if (view && view !== before) this.#adopt(view, before);
    const isBack = this.follower.phase === "live" && this.snapshot.connection !== "live";
    if (isBack && this.#ownError && isTransient(this.#ownError)) this.#ownError = undefined;
    this.playback.sync();
    this.refresh();
  }

  #adopt(view: View<Message>, before: View<Message> | undefined): void {
    this.#entries = new Map(view.messages.map((entry) => [entry.id, entry]));
    const stored = messagesOf(view.messages);
    this.drafts.confirmAdded(stored, view);
    if (!openTurn(view)) {
      if (view.messages.length > 0) this.#initial = [];
      this.drafts.forgetSettled([...this.#initial, ...stored], idsOf(view.queue ?? []));
    }
    // A thread that was deleted counts from the start again.
    if (before && view.seq < before.seq) this.#state.startSeq = 0;
    if (!this.#moved) this.agent.pendingInterrupts = interruptsOf(view);

    const turnId = view.turn?.turn_id;
    const movedOn = turnId !== before?.turn?.turn_id || view.head !== before?.head;
    // A refused edit would hide what has happened since, and an old error would mislead.
    if (movedOn && this.drafts.rewrite?.refused && !this.drafts.rewrite.owner)
      this.drafts.rewrite = undefined;
    if (movedOn && !this.drafts.unsent) this.#ownError = undefined;
    const error = endsWithLatestTurn(view) ? failureOf(view) : undefined;
    if (!error || movedOn || !this.#turnError) this.#turnError = error;
  }
}

/** False if the current branch has left the latest turn behind, so that its failure is not to be shown. */
function endsWithLatestTurn({ messages, turn, refusal }: View<Message>): boolean {
  const last = messages.at(-1);
  if (refusal || turn?.refused || !last || !isAnswer(last) || last.turn_id === turn?.turn_id) return true;
  // A run that follows a tool's result leaves no entry if it fails with nothing to show.
  const asked = messages.findLast(({ role }) => role === "user")?.id ?? turn?.request_id;
  return !last.imported && asked === turn?.request_id && last.version === last.versions.at(-1);
}

/** The open interrupts of the current branch's last answer. */
function interruptsOf({ approvals = [], messages }: View<Message>): Interrupt[] {
  const current = approvals.filter(
    ({ turn_id, interrupt }) => interrupt && turn_id === messages.at(-1)?.turn_id,
  );
  return current.map(({ interrupt }) => copy(interrupt as Interrupt));
}
