import type { Message } from "@ag-ui/client";
import { HeldDrafts, type Owner } from "../chat/drafts.ts";
import { missedInsert, seenOf, type Seen, type View } from "../chat/view.ts";
import { idsOf, isAnswer, isResult, withAdded } from "./messages.ts";
import { equal } from "./values.ts";

/** The list that a draft was made from, and the first message of that. */
interface Base {
  readonly seen: Seen;
  first: string | undefined;
  unconfirmed?: Unconfirmed;
}

/** The last messages of such a list, which were still on their way to the gateway, and the list before them. */
interface Unconfirmed {
  readonly ids: Set<string>;
  readonly before: Message[];
}

/** A list that is shown in place of the gateway's: an edit, a regenerate, a rewind or a removal. */
export interface Rewrite {
  readonly messages: Message[];
  readonly base: Base;
  owner?: Owner;
  refused?: boolean;
}

/** The drafts that one request takes. */
export interface Taken {
  readonly rewrite?: Rewrite;
  readonly added: Message[];
}

// The gateway never takes an answer's content from a client, and the app's copy may be a few deltas old.
const unchanged = (a: Message, b: Message): boolean =>
  isAnswer(a) ? a.id === b.id && equal(a.metadata, b.metadata) : equal(a, b);

const sameList = (a: Message[], b: Message[]): boolean =>
  a.length === b.length && a.every((message, index) => unchanged(message, b[index]!));

/** The changes that the app has made to an agent's messages, and that the gateway does not have yet. */
export class Drafts extends HeldDrafts<Message, Rewrite> {
  /** Records that the app wants `wanted`, where the gateway had `stored`. */
  replace(wanted: Message[], stored: Message[], seen: Seen): void {
    const owned = this.added.filter(({ owner }) => owner);
    const before = this.rewrite?.owner ? this.#rewritten(stored) : stored;
    const known = idsOf(before);
    const end = wanted.findLastIndex(({ id }) => known.has(id));
    const isAdded = (message: Message, index: number): boolean =>
      !known.has(message.id) && (index > end || isResult(message));
    const rest = wanted.filter((message, index) => !isAdded(message, index));
    const sending = owned
      .filter(({ message, owner }) => !owner!.waits && !known.has(message.id) && !isResult(message))
      .map(({ message }) => message)
      .filter(({ id }) => !(this.rewrite?.owner && this.#isUnderRewrite(id)));

    if (sameList(before, rest) && sending.every((message) => wanted.some((each) => equal(each, message)))) {
      const sent = idsOf(owned.map(({ message }) => message));
      const added = wanted.filter((message, index) => isAdded(message, index) && !sent.has(message.id));
      this.added = [...owned, ...added.map((message) => ({ message }))];
      if (!this.rewrite?.owner) this.rewrite = undefined;
      return;
    }
    const first = this.#above(stored)[0]?.id ?? this.rewrite?.base.first ?? stored[0]?.id;
    // A base is shared, so that it moves when an earlier draft of this page's is stored.
    const base = this.rewrite?.base ?? { seen, first };
    if (sending.length > 0) base.unconfirmed ??= { ids: idsOf(sending), before };
    this.rewrite = { messages: wanted, base: base.first === first ? base : { ...base, first } };
    this.added = owned.filter(({ message, owner }) => owner!.waits || this.#isUnderRewrite(message.id));
  }

  /**
   * Notes that the gateway has the messages which the rewrite was made on top of. The rewrite has then missed
   * nothing, if only their answer has come with them.
   */
  confirmAdded(stored: Message[], view: View<Message>): void {
    const place = stored.findIndex(({ id }) => this.#isUnderRewrite(id));
    if (place < 0) return;
    const { base } = this.rewrite!;
    const { ids, before } = this.#takeUnconfirmed(base);
    const alone = stored.slice(place).every((message) => ids.has(message.id) || isAnswer(message));
    const fits = stored[place - 1]?.id === before.at(-1)?.id && !missedInsert(base.seen, view);
    // A list that began with these messages says nothing of those above them, which stay.
    if (!alone || !(fits || before.length === 0)) return;
    Object.assign(base.seen, seenOf(view));
    base.first ??= stored[before.length === 0 ? place : 0]?.id;
  }

  /** If the messages under the rewrite never came, it is a change to the list before them, and may only add. */
  override release(owner: Owner, keep: (message: Message) => boolean): void {
    const { rewrite } = this;
    if (rewrite && this.added.some((each) => each.owner === owner && this.#isUnderRewrite(each.message.id))) {
      const { before } = this.#takeUnconfirmed(rewrite.base);
      if (!rewrite.owner) this.replace(rewrite.messages, before, rewrite.base.seen);
    }
    super.release(owner, keep);
  }

  /** Forgets the unsent drafts that the gateway turns out to have, or has no place for. */
  forgetSettled(stored: Message[], queued: Set<string>): void {
    const { rewrite } = this;
    if (rewrite && !rewrite.owner && !rewrite.base.unconfirmed && sameList(this.#rewritten(stored), stored))
      this.rewrite = undefined;
    if (this.added.length === 0) return;
    const known = idsOf(stored);
    const shown = idsOf(this.over(stored, queued).shown);
    this.added = this.added.filter(
      ({ message: { id }, owner }) => owner || (shown.has(id) && !known.has(id)),
    );
  }

  /** The messages to show, and those on their way to the queue. `queued` are the ids that are there already. */
  over(stored: Message[], queued: Set<string>): { shown: Message[]; waiting: Message[] } {
    const before = this.#rewritten(stored);
    const known = idsOf(before);
    const { shown, waiting } = this.fresh(
      ({ id }) => known.has(id) || queued.has(id) || this.#isUnderRewrite(id),
    );
    return { shown: withAdded(before, shown), waiting };
  }

  #isUnderRewrite(id: string): boolean {
    return this.rewrite?.base.unconfirmed?.ids.has(id) ?? false;
  }

  /** Drops the drafts that were kept in case the rewrite is discarded. */
  #takeUnconfirmed(base: Base): Unconfirmed {
    const unconfirmed = base.unconfirmed!;
    this.added = this.added.filter(({ message }) => !unconfirmed.ids.has(message.id));
    base.unconfirmed = undefined;
    return unconfirmed;
  }

  #rewritten(stored: Message[]): Message[] {
    return this.rewrite ? [...this.#above(stored), ...this.rewrite.messages] : stored;
  }

  #above(stored: Message[]): Message[] {
    return this.rewrite ? loadedSince(this.rewrite, stored) : [];
  }
}

/** Notes that the gateway has a rewrite, so that the drafts made on top of it have not missed the change. */
export function confirm({ base, messages }: Rewrite, seen: Seen): void {
  // A draft that has loaded earlier messages shares only this part of the base.
  Object.assign(base.seen, seen);
  base.first = messages[0]?.id;
}

/** The earlier messages that have been loaded since a rewrite was made. */
export function loadedSince({ base }: Rewrite, stored: Message[]): Message[] {
  const first = stored.findIndex(({ id }) => id === base.first);
  return stored.slice(0, Math.max(first, 0));
}
