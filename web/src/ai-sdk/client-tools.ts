import { getToolName, isToolUIPart, type ChatInit, type UIMessage } from "ai";
import type { Accepted, Follower } from "../chat/follower.ts";
import { openTurn } from "../chat/view.ts";
import { backOff } from "../http.ts";

type OnToolCall<Message extends UIMessage> = NonNullable<ChatInit<Message>["onToolCall"]>;

/** How long a page leaves a call to the page that asked for the answer, where the user is. */
const deferMs = 600;

/** Runs each open call of a finished answer on this page, if this page wins the claim on it. */
export class ClientTools<Message extends UIMessage> {
  /** The request that this page made last. It is known by its turn, since another page's regenerate has its id. */
  ownRequest: Accepted | undefined;
  readonly #follower: Follower<Message>;
  readonly #claims = new Map<string, AbortController>();
  readonly #ran = new Set<string>();

  constructor(follower: Follower<Message>) {
    this.#follower = follower;
  }

  /** Claims the calls that are open in the follower's view, and lets go of the others. With no `run`, of all. */
  sync(run: OnToolCall<Message> | undefined): void {
    const { view } = this.#follower;
    const [own, turn] = [this.ownRequest, view?.turn];
    // A queued request's turn is the first later one that names it.
    if (own && !own.turn_id && turn?.request_id === own.request_id && own.after < turn.start_seq) {
      this.ownRequest = { ...own, turn_id: turn.turn_id };
    }
    // A queued message is about to pass the calls by.
    const entry = run && !openTurn(view) && !view?.queue?.length ? view?.messages.at(-1) : undefined;
    // An imported answer has no turn. Its calls belong to the chat that it came from.
    const open = entry?.turn_id ? (entry.open_calls ?? []).filter(({ state }) => state === "ready") : [];
    const wanted = new Map(open.map(({ id }) => [`${entry!.version} ${id}`, id]));
    for (const [key, claim] of this.#claims) {
      if (wanted.has(key)) continue;
      claim.abort();
      this.#claims.delete(key);
    }
    for (const [key, toolCallId] of wanted) {
      if (this.#claims.has(key)) continue;
      const part = entry!.message?.parts
        .filter(isToolUIPart)
        .findLast((each) => each.toolCallId === toolCallId);
      if (!part || part.providerExecuted) continue;
      const claim = new AbortController();
      this.#claims.set(key, claim);
      const dynamic = part.type === "dynamic-tool" ? { dynamic: true } : {};
      const toolCall = { toolCallId, toolName: getToolName(part), input: part.input, ...dynamic };
      void this.#claim(key, toolCallId, claim.signal).then(
        (won) => won && run!({ toolCall } as Parameters<OnToolCall<Message>>[0]),
      );
    }
  }

  /** True if this page should run the call now. */
  async #claim(key: string, callId: string, signal: AbortSignal): Promise<boolean> {
    if (this.#follower.view?.turn?.turn_id !== this.ownRequest?.turn_id) await backOff(deferMs, signal);
    if (!(await this.#follower.claim(callId, signal)) || this.#ran.has(key)) return false;
    this.#ran.add(key);
    return true;
  }
}
