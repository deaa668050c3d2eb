import type { UIMessage } from "ai";
import { HeldDrafts, type Owner } from "../chat/drafts.ts";
import { missedInsert, seenOf, type Seen, type View } from "../chat/view.ts";

/** The view that a draft was made from. It moves when this page stores an earlier draft. */
export interface Base {
  seen: Seen;
  /** The id of the view's first message, if there were earlier ones to load. */
  first: string | undefined;
  /** A message that the draft changes or removes while it is on its way to the gateway, and the one before it. */
  unconfirmed?: { id: string; after: string | undefined };
}

/** A list that is shown in place of the gateway's: an edit, a regenerate, or a `setMessages`. */
export interface Rewrite<Message> {
  readonly messages: Message[];
  readonly base: Base;
  /** The request that is storing it. With none, it is new or was refused. */
  owner?: Owner;
}

/** Notes that the gateway has a rewrite, so that the drafts made on top of it have not missed the change. */
export function confirm({ base, messages }: Rewrite<UIMessage>, seen: Seen): void {
  base.seen = seen;
  base.first &&= messages[0]?.id;
}

export const sameParts = (a: UIMessage | null | undefined, b: UIMessage): boolean =>
  JSON.stringify(a?.parts) === JSON.stringify(b.parts);

/** The changes to a chat's messages that this page has made and the gateway does not have yet. */
export class Drafts<Message extends UIMessage> extends HeldDrafts<Message, Rewrite<Message>> {
  /** Records that the page now wants `wanted`, where it showed the gateway's `stored`. */
  replace(wanted: Message[], stored: Message[], base: Base): void {
    const stays = (message: Message): boolean =>
      wanted.some((each) => each.id === message.id && sameParts(each, message));
    const changed = this.added.find(
      ({ message, owner }) =>
        owner && !owner.waits && !stays(message) && !stored.some(({ id }) => id === message.id),
    );
    if (changed) base.unconfirmed = { id: changed.message.id, after: stored.at(-1)?.id };
    const onlyAdds =
      !this.rewrite?.owner &&
      !base.unconfirmed &&
      stored.every((message, index) => message === wanted[index]);
    const draftOf = (message: Message) => this.added.find((each) => each.message === message) ?? { message };
    this.rewrite = onlyAdds ? undefined : { messages: wanted, base };
    this.added = onlyAdds ? wanted.slice(stored.length).map(draftOf) : [];
  }

  /** Frees the added messages from the requests that are still taking them, so that a regenerate asks for them again. */
  takeBack(): void {
    for (const each of this.added) each.owner = undefined;
  }

  /** Moves the rewrite's base past the message that it was made on top of, if only its answer came with it. */
  confirmAdded(view: View<Message>): void {
    const base = this.rewrite?.base;
    const unconfirmed = base?.unconfirmed;
    if (!unconfirmed) return;
    const place = view.messages.findIndex(({ id }) => id === unconfirmed.id);
    if (place < 0) return;
    const alone = view.messages.slice(place + 1).every(({ role }) => role === "assistant");
    const fits = view.messages[place - 1]?.id === unconfirmed.after && !missedInsert(base.seen, view);
    if (alone && fits) base.seen = seenOf(view);
    base.unconfirmed = undefined;
  }

  /** The messages to show, and those on their way to the queue. `queued` are the ids that are there already. */
  over(stored: Message[], queued: string[]): { shown: Message[]; waiting: Message[] } {
    const before = this.rewrite?.messages ?? stored;
    if (this.added.length === 0) return { shown: before, waiting: [] };
    const known = new Set([...before.map(({ id }) => id), ...queued]);
    const { shown, waiting } = this.fresh(({ id }) => known.has(id));
    return { shown: [...before, ...shown], waiting };
  }
}
