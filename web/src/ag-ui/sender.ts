import {
  HttpAgent,
  type AgentSubscriber,
  type Message,
  type RunAgentInput,
  type RunAgentResult,
  type ToolMessage,
} from "@ag-ui/client";
import { asChatError, ChatError, refusalOf } from "../chat/errors.ts";
import type { Accepted, OnBusy } from "../chat/follower.ts";
import { oneAtATime } from "../chat/order.ts";
import { isCurrent, openTurn, type Seen } from "../chat/view.ts";
import { confirm, loadedSince, type Rewrite, type Taken } from "./drafts.ts";
import { idsOf, isAnswer, isResult, placeOf, withAdded } from "./messages.ts";
import type { RunParameters } from "./options.ts";
import type { OwnRun, Replica, Sent } from "./replica.ts";
import { asResponse, History, isInputState, onBehalfOf, type RunEvent } from "./runs.ts";
import { equal } from "./values.ts";

/** The messages for a request, and what they were made from. */
interface Listing {
  messages: Message[];
  seen: Seen;
  /** True if they start at the conversation's first message, so that leaving that out is meant. */
  complete: boolean;
}

/** What has come of a run's drafts. */
type Fate = "unsent" | "taken" | "refused";

const aborted = (): DOMException => new DOMException("The request was stopped.", "AbortError");
const endsRun = ({ type }: RunEvent): boolean => type === "RUN_FINISHED" || type === "RUN_ERROR";

/** Takes a page's changes to the gateway, one at a time and in the order that the app made them. */
export class Sender {
  /** The turn or the request that this page asked for last. */
  lastReceipt: Accepted | undefined;
  readonly #replica: Replica;
  /** Runs a change after the earlier ones, with the thread connected. */
  readonly inOrder = oneAtATime(() => this.#replica.hold());

  constructor(replica: Replica) {
    this.#replica = replica;
  }

  /** Stores the drafts without asking for a run. It waits for an open run to end. */
  async save(): Promise<void> {
    const replica = this.#replica;
    const { drafts, follower } = replica;
    const owner = { waits: false };
    replica.capture();
    const taken = drafts.take(owner);
    replica.refresh();
    let fate: Fate = "unsent";
    try {
      await this.inOrder(async () => {
        await follower.catchUp();
        await follower.until((view) => !openTurn(view));
        const { messages, seen, complete } = await this.#list(taken);
        const wasCurrent = isCurrent(seen, follower.view);
        const stored = await follower.put(messages, seen, complete ? "complete" : undefined);
        if (taken.rewrite && wasCurrent) confirm(taken.rewrite, stored);
        fate = "taken";
      });
    } finally {
      this.#release(owner, taken, fate);
      replica.refresh();
    }
  }

  /** Stores tool results. Returns false if a call has another result, or was closed. Call it in order. */
  async storeResults(results: ToolMessage[], signal?: AbortSignal): Promise<boolean> {
    const replica = this.#replica;
    const { follower } = replica;
    const awaited = (): boolean => results.some((result) => placeOf(result, replica.stored) >= 0);
    await follower.catchUp(0, signal);
    await follower.until((view) => !openTurn(view) || !awaited(), signal);
    if (awaited()) {
      await follower.put(withAdded(replica.stored, results), replica.seen).catch(async (cause: unknown) => {
        if (!["turn_in_progress", "already_resolved"].includes(asChatError(cause).code)) throw cause;
        await follower.catchUp(Infinity, signal);
      });
    }
    return results.every(({ id }) => replica.snapshot.entries.has(id));
  }

  /**
   * Runs the agent with the app's drafts, or without them. The stock client runs it on a copy of the agent,
   * so that middlewares and subscribers work as usual however many runs are waiting.
   */
  async run(
    parameters: RunParameters & { onBusy: OnBusy; abortController: AbortController },
    subscriber: AgentSubscriber | undefined,
    withDrafts: boolean,
  ): Promise<RunAgentResult> {
    const replica = this.#replica;
    const { agent, drafts } = replica;
    const own: OwnRun = { waits: false, reading: parameters.abortController, sending: new AbortController() };
    replica.capture();
    const taken = withDrafts ? drafts.take(own) : { added: [] };
    const adds = !taken.rewrite && taken.added.some((message) => !isResult(message));
    const intent = taken.rewrite || adds || !withDrafts || parameters.resume ? taken : this.#asRetry(taken);
    // An edit or a regenerate replaces what is being answered, so there is nothing to wait for.
    const chosen = parameters.onBusy;
    const onBusy = adds ? chosen : taken.rewrite && chosen !== "reject" ? "interrupt" : "reject";
    const ownState = replica.hasOwnState ? structuredClone<unknown>(agent.state) : undefined;
    own.waits = onBusy === "queue" && replica.busy;
    const release = replica.hold();
    replica.runs.add(own);
    // A run that the user did not ask for says nothing about a message of theirs that was refused.
    if (withDrafts) replica.clearError();
    else replica.refresh();

    const progress = { fate: "unsent" as Fate, startSeq: Infinity };
    let failure: ChatError | undefined;
    try {
      const { finished } = await this.inOrder(async () => {
        const listing = await this.#prepare(own, intent).catch((cause: unknown) => cause as Error);
        const runner = agent.clone();
        if (!(listing instanceof Error)) runner.messages = listing.messages;
        if (ownState !== undefined) runner.state = ownState;
        // A message passes open interrupts by. The stock client would refuse to send it.
        if ((adds || taken.rewrite) && !parameters.resume) runner.pendingInterrupts = [];

        let answered!: () => void;
        const firstAnswered = new Promise<void>((resume) => (answered = resume));
        runner.fetch = async (_url, init) => {
          if (listing instanceof Error) throw listing;
          // A middleware that runs the agent again goes on from its first run.
          const next = own.sent ? { ...listing, seen: replica.seen } : listing;
          const receipt = await this.#send(own, taken, next, onBusy, init).finally(answered);
          progress.fate = "taken";
          return asResponse(this.#read(own, receipt, progress), () => own.reading.abort());
        };
        const running = this.#runOn(runner, parameters, subscriber, progress);
        await Promise.race([firstAnswered, running.catch(() => {})]);
        return { finished: running };
      });
      return await finished;
    } catch (error) {
      if (error instanceof ChatError) failure = error;
      throw error;
    } finally {
      this.#release(own, taken, progress.fate);
      replica.runs.delete(own);
      if (failure) replica.fail(failure);
      else replica.refresh();
      release();
    }
  }

  /** A run that changes nothing, after a message with no answer, asks for that message's answer. */
  #asRetry(taken: Taken): Taken {
    const { stored, seen, busy, follower } = this.#replica;
    if (!follower.view || busy || taken.added.length > 0 || stored.at(-1)?.role !== "user") return taken;
    return { ...taken, rewrite: { messages: stored, base: { seen, first: stored[0]?.id } } };
  }

  async #prepare(own: OwnRun, taken: Taken): Promise<Listing> {
    const signal = AbortSignal.any([own.reading.signal, own.sending.signal]);
    try {
      await this.#replica.catchUp(signal);
      // A result is stored before the run that uses it. If the route refuses that, the tool does not run again.
      const results = taken.rewrite ? [] : taken.added.filter(isResult);
      const inTime = results.length === 0 || (await this.storeResults(results, signal));
      if (!inTime && results.length === taken.added.length) throw new ChatError("already_resolved");
      return await this.#list(taken);
    } catch (cause) {
      throw signal.aborted ? aborted() : asChatError(cause);
    }
  }

  async #list({ rewrite, added }: Taken): Promise<Listing> {
    const replica = this.#replica;
    const { follower } = replica;
    if (!rewrite) {
      const adds = added.some((message) => !isResult(message));
      const { messages, seen } = adds ? replica.settled() : { messages: replica.stored, seen: replica.seen };
      return { messages: withAdded(messages, added), seen, complete: false };
    }
    // Only the message before the page's first can show the gateway that the first was replaced or removed.
    const hasAnchor = (): boolean =>
      rewrite.messages[0]?.id === rewrite.base.first || replica.stored[0]?.id !== rewrite.base.first;
    while (follower.view?.next && !hasAnchor()) await follower.loadEarlier();
    const messages = withAdded([...loadedSince(rewrite, replica.stored), ...rewrite.messages], added);
    const startsTheView = replica.stored.some(({ id }) => id === rewrite.base.first);
    return { messages, seen: rewrite.base.seen, complete: startsTheView && !follower.view?.next };
  }

  async #runOn(
    runner: HttpAgent,
    parameters: RunParameters,
    subscriber: AgentSubscriber | undefined,
    progress: { startSeq: number },
  ): Promise<RunAgentResult> {
    const replica = this.#replica;
    const { agent } = replica;
    const history = new History(runner.messages);
    const showState = (): void => {
      if (progress.startSeq !== Infinity) replica.showState(runner.state, progress.startSeq);
    };
    runner.subscribers = [
      history.subscriber,
      { onRunStartedEvent: showState, onStateChanged: showState },
      ...agent.subscribers.map((each) => onBehalfOf(agent, each)),
    ];
    const own = subscriber && onBehalfOf(agent, subscriber, { withChanges: true });
    const { result, newMessages } = await HttpAgent.prototype.runAgent.call(runner, parameters, own);
    return { result, newMessages: history.after(newMessages) };
  }

  /** Resolves once the view shows what came of the request. */
  async #send(own: OwnRun, taken: Taken, listing: Listing, onBusy: OnBusy, init: RequestInit) {
    const replica = this.#replica;
    const { drafts, follower } = replica;
    const body = JSON.parse(init.body as string) as RunAgentInput;
    const signal = AbortSignal.any([own.reading.signal, own.sending.signal]);
    // A middleware that sends only the last few messages means the model to get only those.
    const first = listing.messages.find(({ role }) => role !== "activity")?.id;
    const whole = first === undefined || idsOf(body.messages).has(first) ? "whole" : undefined;
    const history = listing.complete && body.messages[0]?.id === first ? "complete" : whole;

    const wasCurrent = isCurrent(listing.seen, follower.view);
    const sending = follower
      .send(body, { seen: listing.seen, history, onBusy, key: body.runId, init, signal })
      .catch(async (cause: unknown) => {
        if (!(cause instanceof ChatError)) throw aborted();
        // The view may have the turn that the route refused, or lack the reason for a 409.
        if (cause.status) await follower.catchUp(Infinity).catch(() => {});
        throw cause;
      });
    own.sent = {
      runId: body.runId,
      receipt: sending.catch(() => undefined),
      end: Infinity,
      reading: own.reading.signal,
    };
    replica.sent.add(own.sent);
    const receipt = (this.lastReceipt = await sending);
    own.waits = Boolean(receipt.queued) && onBusy === "queue";
    // The gateway has the request, so it is no failure if the page stays cut off for long.
    await follower.catchUp(receipt.seq).catch(() => {});
    if (taken.rewrite && drafts.rewrite === taken.rewrite) drafts.rewrite = undefined;
    else if (taken.rewrite && wasCurrent) confirm(taken.rewrite, replica.seen);
    replica.refresh();
    return receipt;
  }

  /** Yields a run's events. The last comes once the view has the answer as it ended. */
  async *#read(own: OwnRun, receipt: Accepted, progress: { fate: Fate; startSeq: number }) {
    const { follower } = this.#replica;
    const { signal } = own.reading;
    const sent: Sent = own.sent!;
    // A turn that has started is named as the playback names it, so that the two share its frames.
    const events = follower.answer(receipt.turn_id ? { after: receipt.after } : receipt, signal);
    let ending: RunEvent | undefined;
    try {
      let next = await events.next();
      progress.startSeq = await this.#startOf(receipt, signal);
      own.waits = false;
      for (; !next.done; next = await events.next()) {
        if (ending) yield ending;
        ending = endsRun(next.value) ? next.value : undefined;
        if (!ending && !isInputState(next.value)) yield next.value;
      }
      sent.end = next.value;
      const view = await follower.catchUp(next.value, signal);
      const isLatest = (view.refusal ?? view.turn)?.request_id === receipt.request_id;
      const wasUndone = !view.next && !view.messages.some(({ id }) => id === receipt.request_id);
      if (ending?.type === "RUN_ERROR" && ending.code !== "withdrawn") {
        const refusal = refusalOf(view, receipt.request_id);
        if (refusal || (isLatest ? view.turn?.refused : wasUndone)) progress.fate = "refused";
        if (refusal) throw refusal;
      }
      if (ending) yield ending;
    } catch (cause) {
      throw signal.aborted ? aborted() : asChatError(cause);
    } finally {
      await events.return(0);
    }
  }

  /** The `start_seq` of a request's turn, or one just before that of the turn which has followed it. */
  async #startOf({ turn_id, after, request_id }: Accepted, signal: AbortSignal): Promise<number> {
    if (turn_id) return after + 1;
    const { follower } = this.#replica;
    const { turn } = await follower.until(({ queue }) => !idsOf(queue ?? []).has(request_id), signal);
    return turn ? turn.start_seq - (turn.request_id === request_id ? 0 : 1) : 0;
  }

  /** Lets go of a request's drafts. What the conversation did not take stays, so that no words are lost. */
  #release(owner: { waits: boolean }, { rewrite }: Taken, fate: Fate): void {
    const replica = this.#replica;
    const { drafts, snapshot } = replica;
    replica.capture();
    const replaced = drafts.rewrite !== undefined && drafts.rewrite !== rewrite;
    drafts.release(owner, ({ id }) => fate !== "taken" && !snapshot.entries.has(id));
    if (fate === "taken" || !rewrite || replaced) return;
    if (this.#saysSomething(rewrite)) drafts.rewrite = { ...rewrite, owner: undefined, refused: true };
  }

  /** False for a rewrite that only leaves messages out, such as a regenerate. */
  #saysSomething({ messages }: Rewrite): boolean {
    const { entries } = this.#replica.snapshot;
    return messages.some(
      (message) => !isAnswer(message) && !equal(entries.get(message.id)?.message, message),
    );
  }
}
