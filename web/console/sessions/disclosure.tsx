import { useState, type ReactElement, type ReactNode } from "react";

/** A row that opens. Its content is rendered only then, since it may be large. */
export function Disclosure({ summary, children }: { summary: ReactNode; children: ReactNode }): ReactElement {
  const [open, setOpen] = useState(false);
  return (
    <details onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{summary}</summary>
      {open && <div className="detail">{children}</div>}
    </details>
  );
}
