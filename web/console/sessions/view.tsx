import type { ReactElement } from "react";
import { useSession } from "../../src/react.ts";
import { useAccount } from "../account.ts";
import { may } from "../api.ts";
import { Empty } from "../widgets.tsx";
import { Composer } from "./composer.tsx";
import { RawEvents } from "./events.tsx";
import { SessionList } from "./list.tsx";
import { SessionHeader, Transcript } from "./transcript.tsx";

function SessionPane({ id, showEvents }: { id: string; showEvents: boolean }): ReactElement {
  const { client, identity } = useAccount();
  const session = useSession(client, id);
  return (
    <section className="pane" aria-label="Session">
      <SessionHeader title={id} session={session}>
        <nav className="segments" aria-label="Session">
          <a className="narrow-only" href="#/sessions">
            ← All
          </a>
          <a href={`#/sessions/${id}`} aria-current={showEvents ? undefined : "page"}>
            Transcript
          </a>
          <a href={`#/sessions/${id}/events`} aria-current={showEvents ? "page" : undefined}>
            Events
          </a>
        </nav>
      </SessionHeader>
      {showEvents ? <RawEvents id={id} head={session.seq} /> : <Transcript id={id} session={session} />}
      {may(identity, "send") && <Composer session={session} />}
    </section>
  );
}

export function SessionsView({ route: [id, tab] }: { route: string[] }): ReactElement {
  return (
    <main className={id ? "sessions chosen" : "sessions"}>
      <SessionList chosen={id} />
      {id ? (
        <SessionPane key={id} id={id} showEvents={tab === "events"} />
      ) : (
        <section className="pane">
          <Empty title="Choose a session">
            <p>Its history is replayed here, and then it is followed live.</p>
          </Empty>
        </section>
      )}
    </main>
  );
}
