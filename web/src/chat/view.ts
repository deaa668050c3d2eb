import type { Status } from "../protocol.ts";

/** A tool call that has no result. */
export interface OpenCall {
  readonly id: string;
  readonly state: "streaming" | "ready" | "awaiting_approval" | "approved" | "denied";
  readonly approval_id?: string;
}

/** One message of the current branch, with what the gateway knows of it. */
export interface Entry<Message> {
  readonly id: string;
  readonly role: string;
  /** The answer being written is as it stood when its turn began, so a new one is null. */
  readonly message: Message | null;
  readonly version: string;
  /** All the versions in this message's place, oldest first. */
  readonly versions: readonly string[];
  readonly revision: number;
  readonly subject?: string;
  readonly imported?: boolean;
  readonly turn_id?: string;
  /** The turns that built this answer before `turn_id`, oldest first. */
  readonly earlier_turn_ids?: readonly string[];
  readonly status?: Status;
  readonly open_calls?: readonly OpenCall[];
  /** True if another version of this answer failed or was stopped after a tool had run. */
  readonly retried_tool?: boolean;
  readonly attachments?: readonly { readonly ref: string; readonly path: readonly (string | number)[] }[];
}

export interface Turn {
  readonly turn_id: string;
  readonly status: Status;
  readonly request_id?: string;
  readonly start_seq: number;
  readonly finished_at?: number;
  readonly reason?: string;
  readonly refused?: boolean;
  /** A sentence for the user, if the turn failed. */
  readonly error?: string;
}

/** A message that waits for the running answer to end. */
export interface Queued<Message> {
  readonly id: string;
  readonly subject?: string;
  readonly message: Message;
}

/** The response of a route that did not take a request. */
export interface Refusal {
  readonly request_id: string;
  readonly status: number;
  readonly body: string;
}

/** The end of a conversation's current branch. It is a page of the gateway's, with earlier pages joined on. */
export interface View<Message> {
  readonly session: string;
  readonly seq: number;
  readonly head: string | null;
  readonly messages: readonly Entry<Message>[];
  /** Where the earlier page is, or null if `messages` starts at the beginning. */
  readonly next: string | null;
  readonly turn: Turn | null;
  readonly refusal?: Refusal | null;
  readonly refused_earlier?: readonly Refusal[];
  readonly queue?: readonly Queued<Message>[];
  readonly lost?: readonly string[];
  readonly approvals?: readonly {
    approval_id: string;
    turn_id?: string;
    call_id?: string;
    interrupt?: unknown;
  }[];
  readonly dropped?: number;
  /** Rises when messages above the last page may have changed. */
  readonly rewrites?: number;
  /** The `seq` of the latest change that put a message above the head. */
  readonly inserted?: number;
  readonly title?: string | null;
  readonly metadata?: Readonly<Record<string, unknown>> | null;
}

/** How far a page had followed its chat when it made a list of messages. */
export interface Seen {
  readonly head: string | null;
  readonly seq: number;
}

export const seenOf = (view: View<unknown> | undefined): Seen => ({
  head: view?.head ?? null,
  seq: view?.seq ?? 0,
});

/** True if a message has gone in above the head since. */
export const missedInsert = ({ seq }: Seen, view: View<unknown> | undefined): boolean =>
  seq < (view?.inserted ?? 0);

/** True if a view has no message that was missed. */
export function isCurrent(seen: Seen, view: View<unknown> | undefined): boolean {
  return seen.head === seenOf(view).head && !missedInsert(seen, view);
}

export function openTurn(view: View<unknown> | undefined): Turn | undefined {
  return view?.turn && !view.turn.finished_at ? view.turn : undefined;
}

// The messages of an AG-UI answer share a version, and the versions of an edited message may share an id.
const keyOf = ({ version, id }: Entry<unknown>): string => `${version} ${id}`;

/**
 * Applies a `conversation` frame. An entry that has not changed keeps its `message` object. The messages
 * above the frame's first stay if that one was in the view, and the gateway has not rewritten them.
 */
export function withFrame<Message>(view: View<Message> | undefined, frame: View<Message>): View<Message> {
  const before = view?.messages ?? [];
  const known = new Map(before.map((entry) => [keyOf(entry), entry]));
  const messages = frame.messages.map((entry) => {
    const old = known.get(keyOf(entry));
    return old && entry.message === undefined
      ? { ...entry, message: old.message, attachments: old.attachments }
      : entry;
  });
  const first = frame.next && messages[0] && known.get(keyOf(messages[0]));
  if (!view || !first || view.rewrites !== frame.rewrites) return { ...frame, messages };
  const above = before.slice(0, before.indexOf(first));
  return { ...frame, messages: [...above, ...messages], next: above.length > 0 ? view.next : frame.next };
}

/** Replaces each file that the gateway has stored with its reference. */
export function byReference<Message extends { id: string }>(
  view: View<Message> | undefined,
  messages: readonly Message[],
): Message[] {
  const withFiles = new Map(
    view?.messages.filter((entry) => entry.attachments).map((each) => [each.id, each]),
  );
  return messages.map((message) => {
    const entry = withFiles.get(message.id);
    let sent: unknown = message;
    for (const { ref, path } of entry?.attachments ?? []) {
      if (valueAt(message, path) === valueAt(entry?.message, path)) sent = replaced(sent, path, ref);
    }
    return sent as Message;
  });
}

type Path = readonly (string | number)[];
type Container = Record<string | number, unknown>;

function valueAt(value: unknown, path: Path): unknown {
  return path.reduce((inner, key) => (inner as Container | undefined)?.[key], value);
}

function replaced(value: unknown, [key, ...rest]: Path, leaf: string): unknown {
  if (key === undefined) return leaf;
  const copy = (Array.isArray(value) ? [...value] : { ...(value as Container) }) as Container;
  copy[key] = replaced(copy[key], rest, leaf);
  return copy;
}
