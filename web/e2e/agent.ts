// An agent process for the session "s". It echoes the user's message a word at a time, in a new turn or in
// the one that it finds open. It hangs after STOP_AFTER words, so that a test can kill it at a known place.
import { createClient } from "../src/index.ts";
import { createProducer } from "../src/producer.ts";

const { LASTWORD_URL: url, LASTWORD_API_KEY: token, STOP_AFTER: stopAfter } = process.env;
const writer = await createProducer({ url, token }).lease("s", { owner: `${process.pid}`, ttlMs: 2000 });
const session = createClient({ url, getToken: () => token }).session("s");

const message = await new Promise((found) =>
  session.subscribe(() => {
    const { synced, items } = session.view;
    if (synced && items.length > 0) found(items[0]);
  }),
);

if (session.view.turnId === undefined) {
  void writer.publish({ type: "turn.started", turn_id: "t", request_id: message.event.request_id });
  const jobs = [{ job: "index", status: "running" }];
  void writer.publish({ type: "tool.completed", call_id: "c", name: "start_index", success: true, jobs });
}
for (const [count, text] of message.text.split(/(?<= )/).entries()) {
  if (count === Number(stopAfter)) await new Promise(() => {});
  await writer.publish({ type: "assistant.delta", text });
}
void writer.publish({ type: "assistant.completed" });
void writer.publish({ type: "background.updated", outcomes: [{ job: "index", status: "completed" }] });
void writer.publish({ type: "turn.completed", turn_id: "t" });
await writer.close();
