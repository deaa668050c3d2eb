import { callApp, LastwordError } from "./errors.ts";
import { Fold } from "./fold.ts";
import { randomId, sessionPath } from "./http.ts";
import type { Item } from "./items.ts";
import { systemClock, type Phase } from "./lifecycle.ts";
import type { Frame, JobEntry, LoggedEvent } from "./protocol.ts";
import { advance, snapshot, type Transcript } from "./transcript.ts";

/** A session's transcript together with the state of its connection. */
export interface SessionView extends Transcript {
  readonly phase: Phase;
  /** Why the last attempt failed, until the phase is `live` again. */
  readonly error?: LastwordError;
}

export interface CommandOptions {
  /** Repeating a command under the same id has no further effect. Random by default. */
  requestId?: string;
}

/** What a viewer can do in a session. Each command is retried for a minute before it rejects. */
export interface SessionActions {
  /** Logs a user message. Messages reach the log in the order of the calls. */
  send(text: string, options?: CommandOptions & { data?: unknown }): Promise<void>;
  /** Asks the agent to stop: by default the turn now shown, so that a late Stop spares the next. */
  cancel(options?: CommandOptions & { turnId?: string }): Promise<void>;
  /** Answers an approval. Resolves to the decision that stands, which is another viewer's if theirs came first. */
  approve(approvalId: string, approved: boolean, options?: CommandOptions): Promise<boolean>;
  /** Fetches what was left out of an item whose `event.ref` is set, and updates the view. */
  expand(item: Item): Promise<void>;
}

/** A handle on one session. Handles with the same id share one subscription and one view. */
export interface Session extends SessionActions {
  /** Built when it is read, and the same object until the next change. */
  readonly view: SessionView;
  /** Keeps the session connected, and calls `onChange` now and whenever `view` changes. Returns a function that stops. */
  subscribe(onChange: () => void): () => void;
}

export interface SubscribeOptions {
  /** Resume after the frame that carried this cursor. Without one, the replay starts at the beginning. */
  cursor?: string;
  /** Start a replay this many turns before the end. The default is the client's. */
  lastTurns?: number;
  /** Each connection starts with a `subscribed` frame: correct what you hold there, before any event. */
  onFrame(frame: Frame): void;
  onPhase?(phase: Phase, error?: LastwordError): void;
}

export interface Backend {
  subscribe(session: string, options: SubscribeOptions): () => void;
  get<Body>(path: string): Promise<Body>;
  command(session: string, frame: object): Promise<unknown>;
}

export const emptyView: SessionView = { ...snapshot(new Fold()), phase: "connecting" };

/** A remount, as under StrictMode or a route change, finds its session still connected. */
const lingerMs = 1_000;

/** A session that has listeners, or had some a moment ago. */
class Watched {
  readonly listeners = new Set<() => void>();
  fold = new Fold();
  connection: Pick<SessionView, "phase" | "error"> = { phase: "connecting" };
  unsubscribe?: () => void;
  cancelLinger?: () => void;
  #view: SessionView | undefined;

  get view(): SessionView {
    return (this.#view ??= { ...snapshot(this.fold), ...this.connection });
  }

  changed(): void {
    this.#view = undefined;
    for (const listener of this.listeners) callApp(listener);
  }
}

export function createSessions(backend: Backend): (id: string) => Session {
  const watching = new Map<string, Watched>();
  const lastSends = new Map<string, Promise<unknown>>();

  function watch(id: string): Watched {
    const watched = new Watched();
    watching.set(id, watched);
    watched.unsubscribe = backend.subscribe(id, {
      onFrame(frame) {
        watched.fold = advance(watched.fold, frame);
        if (frame.type === "synced") void settleUnseenJobs(id, watched);
        watched.changed();
      },
      onPhase(phase, error) {
        watched.connection = {
          phase,
          error: phase === "live" ? undefined : (error ?? watched.connection.error),
        };
        watched.changed();
      },
    });
    return watched;
  }

  async function settleUnseenJobs(id: string, watched: Watched): Promise<void> {
    const { jobs, unseenJobs } = watched.fold;
    for (const job of unseenJobs) {
      const path = `${sessionPath(id)}/jobs/${encodeURIComponent(job)}`;
      // Without its record the job stays "unknown", which is true.
      const record = await backend.get<JobEntry>(path).catch(() => undefined);
      if (!record) continue;
      jobs.settle(record);
      watched.changed();
    }
  }

  return (id) => {
    const command = (type: string, options: CommandOptions, fields: object): Promise<unknown> =>
      backend.command(id, { type, session: id, request_id: options.requestId ?? randomId(), ...fields });

    return {
      get view() {
        return watching.get(id)?.view ?? emptyView;
      },
      subscribe(onChange) {
        // The same function may be subscribed twice.
        const listener = (): void => onChange();
        const watched = watching.get(id) ?? watch(id);
        watched.cancelLinger?.();
        watched.listeners.add(listener);
        callApp(listener);
        return () => {
          if (!watched.listeners.delete(listener) || watched.listeners.size > 0) return;
          watched.cancelLinger = systemClock.after(lingerMs, () => {
            watching.delete(id);
            watched.unsubscribe?.();
          });
        };
      },
      async expand({ event }) {
        const watched = watching.get(id);
        if (!watched || !event?.ref) return;
        const { fold } = watched;
        fold.expand(event.ref, await backend.get<LoggedEvent>(event.ref));
        watched.changed();
      },
      async send(text, options = {}) {
        const run = (): Promise<unknown> => command("send", options, { text, data: options.data });
        const sent = lastSends.get(id)?.then(run, run) ?? run();
        lastSends.set(id, sent);
        await sent.finally(() => lastSends.get(id) === sent && lastSends.delete(id));
      },
      async cancel(options = {}) {
        await command("cancel", options, { turn_id: options.turnId ?? watching.get(id)?.fold.turnId });
      },
      async approve(approvalId, approved, options = {}) {
        try {
          await command("approve", options, { approval_id: approvalId, approved });
          return approved;
        } catch (error) {
          if (error instanceof LastwordError && error.code === "already_resolved") {
            return error.details.approved === true;
          }
          throw error;
        }
      },
    };
  };
}
