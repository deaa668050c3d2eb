import type { Session } from "../../src/index.ts";
import type { Api } from "../api.ts";
import { formatBytes } from "../format.ts";
import type { NodeReport } from "../node/report.ts";
import { viewer, type Rig } from "./rig.ts";

export interface Stage {
  api: Api;
  rig: Rig;
  id: string;
  note(text: string): void;
}

export interface Fault {
  label: string;
  hint: string;
  needsSse?: boolean;
  inject(stage: Stage): Promise<void>;
}

const pause = (ms: number): Promise<void> => new Promise((done) => setTimeout(done, ms));

function whenSynced(session: Session): Promise<void> {
  return new Promise((done) => {
    const stop = session.subscribe(() => {
      if (session.view.synced && session.view.phase === "live") queueMicrotask(() => done(stop()));
    });
  });
}

export async function inject(fault: Fault, stage: Stage): Promise<void> {
  await whenSynced(stage.rig.client.session(stage.id));
  await fault.inject(stage);
}

export const faults: readonly Fault[] = [
  {
    label: "Cut the connection",
    hint: "The link is down for 2 s. The client resumes from its cursor.",
    async inject({ rig, note }) {
      const outage = pause(2_000);
      note("Cut the link");
      rig.cut(outage);
      await outage;
    },
  },
  {
    label: "Rotate the token",
    hint: "The old token is retired. The client brings a new one and stays live.",
    async inject({ api, note }) {
      note("Rotated the viewer's token");
      await api(`/v1/subjects/${viewer}/rotate`, {});
    },
  },
  {
    label: "Stall the reader",
    hint: "The page stops reading, over SSE, while the agent floods it.",
    needsSse: true,
    async inject({ api, rig, id, note }) {
      async function flood(): Promise<void> {
        note("Stopped reading");
        const { bytes } = await api<{ bytes: number }>(`/demo/runs/${id}/flood`, {});
        await pause(3_000);
        const { sockets } = await api<NodeReport>("/v1/node");
        const own = sockets.find(({ subject, transport }) => subject === viewer && transport === "sse");
        if (own && bytes > 0)
          note(`The agent sent ${formatBytes(bytes)}; the gateway queued ${formatBytes(own.queued_bytes)}`);
      }
      const stalled = flood();
      rig.stall(stalled.catch(() => {}));
      await stalled;
      note("Reading again");
    },
  },
];
