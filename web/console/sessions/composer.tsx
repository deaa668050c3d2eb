import { useRef, useState, type KeyboardEvent, type ReactElement } from "react";
import { randomId } from "../../src/http.ts";
import { useAction } from "../hooks.ts";
import { onSubmit, Problem } from "../widgets.tsx";
import type { LiveSession } from "./transcript.tsx";

function submitOnEnter(event: KeyboardEvent<HTMLTextAreaElement>): void {
  if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
  event.preventDefault();
  event.currentTarget.form?.requestSubmit();
}

function StopButton({ cancel }: Pick<LiveSession, "cancel">): ReactElement {
  const action = useAction();
  const [asked, setAsked] = useState(false);
  return (
    <>
      <button
        type="button"
        disabled={action.busy || asked}
        onClick={() => action.run(() => cancel().then(() => setAsked(true)))}
      >
        {action.busy || asked ? "Stopping…" : "Stop"}
      </button>
      <Problem message={action.problem} />
    </>
  );
}

/** The draft stays in place until the gateway has logged it. */
export function Composer({ session }: { session: LiveSession }): ReactElement {
  const [draft, setDraft] = useState("");
  // A send that timed out may have been logged, so the same draft is resent under the same id.
  const requestId = useRef<string>(undefined);
  const action = useAction();

  function edit(text: string): void {
    requestId.current = undefined;
    setDraft(text);
  }

  function send(): void {
    if (action.busy || !draft.trim()) return;
    const options = { requestId: (requestId.current ??= randomId()) };
    action.run(() => session.send(draft, options).then(() => edit("")));
  }

  return (
    <form className="composer" onSubmit={(event) => onSubmit(send)(event)}>
      <textarea
        aria-label="Message"
        placeholder="Message the agent"
        rows={1}
        value={draft}
        readOnly={action.busy}
        onChange={(event) => edit(event.target.value)}
        onKeyDown={submitOnEnter}
      />
      {session.turnId !== undefined && <StopButton key={session.turnId} cancel={session.cancel} />}
      <button className="primary" disabled={action.busy || !draft.trim()}>
        Send
      </button>
      <Problem message={action.problem} />
    </form>
  );
}
