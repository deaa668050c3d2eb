import type { ReactElement } from "react";
import type { Sample } from "./report.ts";

interface ChartProps {
  title: string;
  field: keyof Sample;
  format(value: number): string;
  samples: readonly Sample[];
}

/** One figure over time, scaled to its peak. */
export function Chart({ title, field, format, samples }: ChartProps): ReactElement {
  const latest = samples.at(-1);
  const peak = Math.max(0, ...samples.map((sample) => sample[field]));
  const spanMs = Math.max(1_000, latest ? latest.at - samples[0]!.at : 0);
  const x = (sample: Sample): number => 100 - (100 * (latest!.at - sample.at)) / spanMs;
  const line = samples.map((sample) => `${x(sample)},${39 - (37 * sample[field]) / (peak || 1)}`).join(" ");
  return (
    <figure className="card chart">
      <figcaption>
        <span className="muted">{title}</span>
        <strong>{latest ? format(latest[field]) : "–"}</strong>
      </figcaption>
      <svg viewBox="0 0 100 40" preserveAspectRatio="none" aria-hidden="true">
        {latest && <polygon points={`${x(samples[0]!)},40 ${line} 100,40`} />}
        <polyline points={line} />
      </svg>
      <footer>
        <small>Last {Math.round(spanMs / 1000)} s</small>
        <small>Peak {format(peak)}</small>
      </footer>
    </figure>
  );
}
