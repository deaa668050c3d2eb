// Follows sessions chat0, chat1 … with many copies of the browser client, each on a
// connection of its own, until their turns end. Every fourth uses SSE.
//
//   node crowd.mjs URL TOKEN VIEWERS SESSIONS
//
// Standard error has a line for each viewer that goes live. Standard output has the report.
import { AsyncLocalStorage } from "node:async_hooks";
import { createHash } from "node:crypto";
import { createClient } from "../../web/src/index.ts";

const [url, token, viewers, sessions] = process.argv.slice(2);

// An attempt is timed by the wait that the client asked for, which a busy machine does not change.
const askedWait = new AsyncLocalStorage();
const realSetTimeout = setTimeout;
globalThis.setTimeout = (run, ms, ...args) => realSetTimeout(() => askedWait.run(ms, run, ...args), ms);

function follow(index) {
  const session = `chat${index % sessions}`;
  const text = createHash("sha256");
  const report = { session, waits: [], faults: [] };
  let seq = 0;
  let dropped = false;
  const client = createClient({
    url,
    transport: index % 4 === 3 ? "sse" : "websocket",
    getToken() {
      if (dropped) report.waits.push(askedWait.getStore());
      dropped = false;
      return token;
    },
  });
  return new Promise((resolve) => {
    client.subscribe(session, {
      onPhase(phase) {
        if (phase === "reconnecting") dropped = true;
        if (phase === "live") console.error("live");
      },
      onFrame(frame) {
        if (frame.reset || frame.type === "gap") report.faults.push(`${frame.type} after ${seq}`);
        for (const event of frame.events ?? []) {
          if ((event.first_seq ?? event.seq) !== seq + 1) report.faults.push(`${event.seq} after ${seq}`);
          seq = event.seq;
          text.update(event.text ?? "");
          if (event.type !== "turn.completed") continue;
          client.dispose();
          resolve({ ...report, digest: text.digest("hex") });
        }
      },
    });
  });
}

const reports = await Promise.all(Array.from({ length: Number(viewers) }, (_, index) => follow(index)));
process.stdout.write(JSON.stringify(reports), () => process.exit(0));
