import type { ReactElement } from "react";
import type { Item, SessionView } from "../../src/index.ts";
import { formatCount } from "../format.ts";
import { usePoll } from "../hooks.ts";
import { Problem } from "../widgets.tsx";

/** The agent's own record of what it sent. It does not pass through the gateway's log. */
export interface RunRecord {
  done: boolean;
  seq: number;
  messages: string[];
  jobs: Record<string, string>;
}

function matches(items: readonly Item[], { messages, jobs }: RunRecord): boolean {
  const shownMessages = items
    .filter((item) => item.kind === "message")
    .filter(({ role }) => role === "assistant");
  const shownJobs = items.filter((item) => item.kind === "job");
  return (
    shownMessages.length === messages.length &&
    shownMessages.every(({ text }, index) => text === messages[index]) &&
    shownJobs.length === Object.keys(jobs).length &&
    shownJobs.every(({ id, status, pending }) => !pending && jobs[id] === status)
  );
}

export function Verdict({ id, session }: { id: string; session: SessionView }): ReactElement {
  const { answer: record, problem } = usePoll<RunRecord>(`/demo/runs/${id}`, 1_000);
  if (!record && problem) return <Problem message={problem} />;
  if (!record?.done || session.seq < record.seq) {
    return (
      <p className="callout quiet">
        When the run ends, this page checks its transcript against the agent's own record.
      </p>
    );
  }
  if (!matches(session.items, record))
    return <Problem message="the transcript differs from what the agent sent" />;
  const characters = formatCount([...record.messages.join("")].length, "character");
  return (
    <output className="callout good">
      <strong>The transcript is exact.</strong> All {characters} and{" "}
      {formatCount(Object.keys(record.jobs).length, "job outcome")} match the agent's own record.
    </output>
  );
}
