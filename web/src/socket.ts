import { fromProblem, isAuthRefusal, LastwordError } from "./errors.ts";
import { resolve } from "./http.ts";
import type { Attempt, Lifecycle, Phase } from "./lifecycle.ts";
import { isSubscriptionFrame, type Frame, type ServerFrame } from "./protocol.ts";
import { createRenewal, keepAlive, type Context, type Subscriber } from "./transport.ts";

const closeUnauthorized = 4401;

/** One authenticated WebSocket. */
interface Link {
  /** Sends a request. `onAnswer` gets the frame that echoes its id, or an error frame if the socket ends. */
  ask(frame: object, onAnswer?: (answer: ServerFrame) => void): void;
  /** Offers the gateway the app's current token, ahead of any later request. */
  refresh(): Promise<void>;
  /** Who gets each session's frames. */
  routes: Map<string, (frame: ServerFrame) => void>;
}

/** Many subscriptions on one WebSocket, which is open while there are any. */
export interface Socket {
  holds(session: string): boolean;
  subscribe(subscriber: Subscriber): Lifecycle;
  /** Sends a command, or returns undefined when the socket is not open. */
  command(frame: object): Promise<ServerFrame> | undefined;
  tokenChanged(): void;
  wake(): void;
}

async function openLink(context: Context, attempt: Attempt<Link, Frame>): Promise<void> {
  let token = await context.token();
  if (attempt.signal.aborted) return;
  const url = resolve(context, "/v1/ws").href.replace(/^http/, "ws");
  const socket = new (context.WebSocket ?? WebSocket)(url);
  const waiting = new Map<string, (answer: ServerFrame) => void>();
  const renewal = createRenewal(context, token, attempt.signal, reauthenticate);
  let requests = 0;

  const link: Link = {
    routes: new Map(),
    ask(frame, onAnswer) {
      if (attempt.signal.aborted) return;
      const id = String(++requests);
      if (onAnswer) waiting.set(id, onAnswer);
      socket.send(JSON.stringify({ ...frame, id }));
    },
    refresh: async () => reauthenticate(await context.token()),
  };

  function reauthenticate(next: string): void {
    if (next === token) return;
    token = next;
    link.ask({ type: "auth", token });
  }

  attempt.reauthenticate = renewal.now;
  attempt.signal.addEventListener("abort", () => {
    socket.close();
    for (const onAnswer of waiting.values()) {
      onAnswer({ type: "error", code: "unavailable", message: "the connection was lost" });
    }
  });
  socket.addEventListener("open", () =>
    link.ask({ type: "auth", token }, (answer) => {
      if (answer.type === "error") attempt.end(fromProblem(answer));
      if (answer.type !== "ready") return;
      attempt.heard(answer.heartbeat_ms);
      attempt.open(link);
    }),
  );
  // Node reports a failed handshake with no close event.
  socket.addEventListener("error", () => attempt.end(new Error(`the connection to ${url} failed`)));
  socket.addEventListener("close", ({ code, reason }) => {
    const message = reason || `the connection closed (${code})`;
    attempt.end(new LastwordError(code === closeUnauthorized ? "unauthorized" : "unavailable", message));
  });
  socket.addEventListener("message", ({ data }) => {
    if (attempt.signal.aborted) return;
    let frame: ServerFrame;
    try {
      frame = JSON.parse(data as string) as ServerFrame;
    } catch (cause) {
      return attempt.end(cause);
    }
    attempt.heard();
    if (frame.id) {
      const onAnswer = waiting.get(frame.id);
      waiting.delete(frame.id);
      onAnswer?.(frame);
    } else if (frame.type === "token.stale") renewal.warned(frame);
    else if (frame.type === "session") {
      for (const [key, route] of link.routes)
        if (key.endsWith("*") && frame.session.startsWith(key.slice(0, -1))) route(frame);
    } else if (frame.session) link.routes.get(frame.session)?.(frame);
  });
}

/** Keeps one subscription alive on one link, so that a refusal blocks and retries it alone. */
function subscribeOn(link: Link, context: Context, subscriber: Subscriber): Lifecycle {
  const { session, prefix, onFrame, onPhase } = subscriber;
  const verb = prefix === undefined ? "subscribe" : "watch";
  const target = prefix === undefined ? { session } : { prefix };
  let refused = false;

  async function subscribe(attempt: Attempt<Frame, Frame>): Promise<void> {
    if (refused) await link.refresh();
    if (attempt.signal.aborted) return;

    function receive(frame: ServerFrame): void {
      if (frame.type === "error") {
        const error = fromProblem(frame);
        refused = isAuthRefusal(error);
        attempt.end(error);
      } else if (frame.type === "subscribed" || frame.type === "ok") attempt.open(frame as Frame);
      else if (isSubscriptionFrame(frame) || frame.type === "session") attempt.deliver(frame as Frame);
    }

    attempt.signal.addEventListener("abort", () => {
      link.routes.delete(session);
      link.ask({ type: `un${verb}`, ...target });
    });
    // Until the answer, frames belong to an earlier subscription. But a new token that
    // does not cover the session ends this one with an error, and no answer follows.
    link.routes.set(session, (frame) => frame.type === "error" && receive(frame));
    link.ask(
      { type: verb, ...target, cursor: subscriber.cursor, last_turns: subscriber.lastTurns },
      (answer) => {
        if (attempt.signal.aborted) return;
        link.routes.set(session, receive);
        receive(answer);
      },
    );
  }

  // Silence is the socket's to judge.
  const timing = { ...context.timing, staleMs: Infinity };
  return keepAlive(timing, { subscribe, onPhase, reconcile: onFrame, onMessage: onFrame });
}

export function createSocket(context: Context): Socket {
  const members = new Map<string, { subscriber: Subscriber; lifecycle?: Lifecycle }>();
  let connection: Lifecycle | undefined;
  let link: Link | undefined;
  let state: [Phase, LastwordError?] = ["connecting"];

  function join(session: string): void {
    const member = members.get(session);
    if (!member || member.lifecycle) return;
    if (!link) return member.subscriber.onPhase(...state);
    member.lifecycle = subscribeOn(link, context, member.subscriber);
    member.lifecycle.start();
  }

  function joinAll(): void {
    for (const session of members.keys()) join(session);
  }

  function connect(): void {
    connection = keepAlive<Link>(context.timing, {
      subscribe(attempt) {
        // Registered first, so that subscriptions are gone before the link fails their requests.
        attempt.signal.addEventListener("abort", () => {
          link = undefined;
          for (const member of members.values()) {
            member.lifecycle?.dispose();
            member.lifecycle = undefined;
          }
        });
        return openLink(context, attempt);
      },
      // A subscription is live only once the gateway has answered it.
      onPhase(phase, error) {
        if (phase === "live") return;
        state = [phase, error];
        joinAll();
      },
      reconcile(opened) {
        link = opened;
        joinAll();
      },
    });
    connection.start();
  }

  return {
    holds: (session) => members.has(session),
    tokenChanged: () => connection?.tokenChanged(),
    wake: () => connection?.wake(),
    command(frame) {
      const open = link;
      return (
        open &&
        new Promise((settle, fail) =>
          open.ask(frame, (answer) => (answer.type === "error" ? fail(fromProblem(answer)) : settle(answer))),
        )
      );
    },
    subscribe(subscriber) {
      const { session } = subscriber;
      const own = (): Lifecycle | undefined => members.get(session)?.lifecycle;
      return {
        start() {
          members.set(session, { subscriber });
          if (connection) join(session);
          else connect();
        },
        tokenChanged: () => own()?.tokenChanged(),
        wake: () => own()?.wake(),
        dispose() {
          own()?.dispose();
          members.delete(session);
          if (members.size > 0) return;
          connection?.dispose();
          connection = undefined;
        },
      };
    },
  };
}
