// Ways in which an AG-UI thread has gone wrong, each with its relatives.
import { describe, expect, test } from "vitest";
import { approve, idsOf, outline, say, startThread, user } from "./ag-ui-page.ts";
import { Link } from "./oracle/link.ts";

const closed = (call, words) => expect.stringMatching(new RegExp(`^${call}: .*${words}`));
const locate = (handler) => ({
  frontendTools: [{ name: "locate", description: "Finds the user.", parameters: {}, handler }],
});

describe.each(["stock", "page"])("with a %s client", (kind) => {
  test.each([
    ["before RUN_STARTED", 0],
    ["after RUN_STARTED", 1],
    ["after a change of state", 2],
  ])("a resume that gets RUN_ERROR %s can be corrected", async (_when, at) => {
    const t = await startThread();
    const agent = await t[kind]();
    t.plan({ kind: "approval" }, { fault: "error", at });
    await say(agent, "u1");
    const errors = [];
    await agent.runAgent(approve("i1 for c1", { approved: true, amount: "ten" }), {
      onRunErrorEvent: ({ event }) => void errors.push(event.message),
    });
    expect(errors).toEqual(["Run 2 went wrong."]);
    expect((await t.page()).pendingInterrupts).toEqual(agent.pendingInterrupts);
    expect(agent.pendingInterrupts).toMatchObject([{ id: "i1 for c1", message: "Pay?" }]);

    await agent.runAgent(approve("i1 for c1", { approved: true, amount: 10 }));
    expect(t.app.given.at(-1).resume[0].payload.amount).toBe(10);
    expect(t.app.ran).toEqual(["c1"]);
    expect(outline(await t.page())).toEqual(["u1", "m1", "c1: paid", "m3"]);
  });

  test.each(["events", "snapshotsOnly"])(
    "a resume that fails after its output as %s is not run again",
    async (style) => {
      const t = await startThread();
      const agent = await t[kind]();
      t.plan({ kind: "approval" }, { style, fault: "error", at: 3 });
      await say(agent, "u1");
      await agent.runAgent(approve("i1 for c1"));
      const fresh = await t.page();
      expect(outline(fresh)).toEqual(["u1", "m1", "c1: paid"]);
      expect(fresh.pendingInterrupts).toEqual([]);
      await agent.runAgent(approve("i1 for c1"));
      expect(t.app.ran).toEqual(["c1"]);
    },
  );

  test.each(["events", "chunks", "snapshots"])(
    "a second run in one response is kept, as %s",
    async (style) => {
      const t = await startThread();
      const [agent, other] = [await t[kind](), await t.page()];
      t.plan({ kind: "twoRuns", style });
      await say(agent, "u1");
      expect(idsOf(agent)).toEqual(["u1", "m1", "n1"]);
      await expect.poll(() => other.messages).toEqual(agent.messages);
      expect((await t.page()).messages).toEqual(agent.messages);
    },
  );

  test("a second run's interrupt or error ends the turn", async () => {
    const t = await startThread();
    const agent = await t[kind]();
    const after = (ending) => ({
      events: (run) => [
        { type: "RUN_STARTED", ...run },
        { type: "RUN_FINISHED", ...run },
        { type: "RUN_STARTED", ...run },
        { type: "TEXT_MESSAGE_CHUNK", messageId: ending.type, delta: "Hm." },
        ending.type === "RUN_ERROR" ? ending : { ...ending, ...run },
      ],
    });
    const outcome = { type: "interrupt", interrupts: [{ id: "i", reason: "input_required" }] };
    t.plan(after({ type: "RUN_ERROR", message: "Out of credit." }), after({ type: "RUN_FINISHED", outcome }));
    await say(agent, "u1");
    expect((await t.page()).thread.error.message).toContain("Out of credit.");
    await say(agent, "u2");
    const fresh = await t.page();
    expect(idsOf(fresh)).toEqual(["u1", "RUN_ERROR", "u2", "RUN_FINISHED"]);
    expect(fresh.pendingInterrupts).toEqual(outcome.interrupts);
  });

  test("a call that comes in chunks is logged as a tool", async () => {
    const t = await startThread();
    t.plan({ kind: "backendTool", style: "chunks" });
    await say(await t[kind](), "u1");
    expect((await t.events()).filter(({ type }) => /^tool\.(started|completed)/.test(type))).toMatchObject([
      { type: "tool.started", call_id: "c1", name: "weather" },
      { type: "tool.completed", call_id: "c1", name: "weather", output: "21 °C" },
    ]);
    expect((await t.page()).messages[1].toolCalls[0].function.arguments).toBe('{"for":"c1"}');
  });

  test.each([
    ["at the end", (messages, result) => [...messages, result], []],
    ["beside its call", (messages, result) => messages.toSpliced(2, 0, result), []],
    ["before the user's next message", (messages, result) => [...messages, result, user("u2")], ["u2"]],
  ])(
    "a frontend tool's result is kept with text after the call, if it is put %s",
    async (_where, put, more) => {
      const t = await startThread();
      const agent = await t[kind]();
      t.plan({ kind: "manualTool" });
      await say(agent, "u1");
      agent.setMessages(put(agent.messages, { id: "r", role: "tool", toolCallId: "c1", content: "blue" }));
      await agent.runAgent();
      expect(t.given()).toEqual(["u1", "m1", "c1: blue", "n1", ...more]);
      expect(outline(await t.page())).toEqual([...t.given(), "m2"]);
      expect((await t.events()).filter(({ type }) => type === "tool.completed")).toMatchObject([
        { call_id: "c1", output: "blue", success: true },
      ]);
    },
  );

  test("a Stop during an approved tool closes its call, and the thread goes on", async () => {
    const t = await startThread();
    const [agent, other] = [await t[kind](), await t.page()];
    t.plan({ kind: "approval" });
    await say(agent, "u1");
    const hold = t.hold(2);
    const resumed = agent.runAgent(approve("i1 for c1"));
    await expect.poll(() => other.state.runs).toEqual([1, 2]);
    await other.stop();
    await Promise.all([resumed, hold.aborted]);
    await say(agent, "u2");
    expect(t.given()).toEqual(["u1", "m1", closed("c1", "may have run"), "u2"]);
  });

  test("an approval that the route answers with 429 can be given again", async () => {
    const t = await startThread();
    const agent = await t[kind]();
    t.plan({ kind: "approval" }, { fault: 429 });
    await say(agent, "u1");
    await expect(agent.runAgent(approve("i1 for c1"))).rejects.toMatchObject({ status: 429 });
    await agent.runAgent(approve("i1 for c1"));
    expect(outline(await t.page())).toEqual(["u1", "m1", "c1: paid", "m3"]);
  });

  test("an approval that a later message has passed by is refused", async () => {
    const t = await startThread();
    const agent = await t[kind]();
    t.plan({ kind: "approval" });
    await say(agent, "u1");
    const other = await t.page();
    await say(other, "u2");
    expect(t.given()).toEqual(["u1", "m1", closed("c1", "superseded.*not run"), "u2"]);
    await expect(agent.runAgent(approve("i1 for c1"))).rejects.toMatchObject({ status: 409 });
    expect(t.app.given).toHaveLength(2);
    expect(other.pendingInterrupts).toEqual([]);
  });
});

test("a page that was cut off catches up before it sends", async () => {
  const t = await startThread();
  const link = new Link();
  const [a, b] = [await t.page(), await t.page({ fetch: link.fetch, WebSocket: link.WebSocket })];
  link.cut("down");
  await say(a, "u1");
  const sent = say(b, "u2");
  expect(idsOf(b)).toEqual(["u2"]);
  link.cut();
  expect((await sent).newMessages.map(({ id }) => id)).toEqual(["m2"]);
  expect(t.given()).toEqual(["u1", "m1", "u2"]);
  expect(t.app.given[1].state).toEqual({ runs: [1] });
  expect(idsOf(b)).toEqual(["u1", "m1", "u2", "m2"]);
});

test("a message that is sent before the thread has loaded, or before it is followed, goes after it", async () => {
  const t = await startThread();
  await say(await t.page(), "u1");
  await say(t.loading({ pageSize: 1 }), "u2");
  expect(t.app.given[1]).toMatchObject({ messages: [{}, { id: "m1" }, { id: "u2" }], state: { runs: [1] } });

  const early = t.agent({ initialMessages: [user("example")] });
  early.addMessage(user("u3"));
  const unfollow = early.follow();
  await early.runAgent().finally(unfollow);
  expect(t.given()).toEqual(["u1", "m1", "u2", "m2", "u3"]);
});

test("an agent that does not follow sends its head, so the route gets what it missed", async () => {
  const t = await startThread();
  const agent = t.agent();
  await say(agent, "u1");
  await say(await t.page(), "u2");
  await say(agent.clone(), "u3");
  expect(t.given()).toEqual(["u1", "m1", "u2", "m2", "u3"]);
});

test("a stale page's result does not take later messages off the thread", async () => {
  const t = await startThread();
  const agent = t.agent();
  t.plan({ kind: "manualTool" });
  await say(agent, "u1");
  await say(await t.page(), "u2");
  agent.addMessage({ id: "r", role: "tool", toolCallId: "c1", content: "blue" });
  await expect(agent.runAgent()).rejects.toMatchObject({ status: 409 });
  expect(outline(await t.page())).toEqual(["u1", "m1", closed("c1", "superseded"), "n1", "u2", "m2"]);
});

test("a refused regenerate changes nothing, and its body is shown after a reload", async () => {
  const t = await startThread();
  const agent = await t.page();
  await say(agent, "u1");
  await say(agent, "u2");
  t.plan({ fault: 402 });
  agent.setMessages(agent.messages.slice(0, 1));
  const refusal = { code: "agent_rejected", status: 402, message: "Request 3 was not taken." };
  await expect(agent.runAgent()).rejects.toMatchObject(refusal);
  for (const page of [agent, await t.page()]) {
    expect(idsOf(page)).toEqual(["u1", "m1", "u2", "m2"]);
    expect(page.thread).toMatchObject({ hasUnsent: false, error: { ...refusal, body: refusal.message } });
  }
});

test("a refused edit stays on its page, and can be sent again", async () => {
  const t = await startThread();
  const agent = await t.page();
  await say(agent, "u1");
  t.plan({ fault: 402 });
  agent.setMessages([user("u1", "Better words")]);
  await expect(agent.runAgent()).rejects.toMatchObject({ status: 402 });
  expect(agent.messages).toEqual([user("u1", "Better words")]);
  expect(agent.thread.hasUnsent).toBe(true);
  await agent.runAgent();
  expect((await t.page()).messages).toMatchObject([{ content: "Better words" }, { id: "m3" }]);
});

test("a refused edit stays though another page has written since it was made", async () => {
  const t = await startThread();
  const agent = await t.page();
  await say(agent, "u1");
  agent.setMessages([user("u1", "Better words")]);
  await say(await t.page(), "u2");
  await expect.poll(() => agent.thread.entries.get("m2")?.status).toBe("completed");
  t.plan({ fault: 402 });
  await expect(agent.runAgent()).rejects.toMatchObject({ status: 402 });
  expect(agent.messages).toEqual([user("u1", "Better words")]);
  expect(agent.thread.hasUnsent).toBe(true);
  agent.discardUnsent();
  expect(idsOf(agent)).toEqual(["u1", "m1", "u2", "m2"]);
});

test.each([0, 1])(
  "a page that has missed a run cannot rewind to %i messages until it has seen it",
  async (n) => {
    const t = await startThread();
    const link = new Link();
    const [a, b] = [await t.page(), await t.page({ fetch: link.fetch, WebSocket: link.WebSocket })];
    const all = ["u1", "m1", "u2", "m2"];
    await say(b, "u1");
    link.cut("down");
    await expect.poll(() => idsOf(a)).toEqual(["u1", "m1"]);
    await say(a, "u2");

    b.setMessages(b.messages.slice(0, n));
    link.cut();
    await b.saveMessages();
    expect(idsOf(b)).toEqual(all);
    expect(idsOf(await t.page())).toEqual(all);

    b.setMessages(b.messages.slice(0, n));
    await b.saveMessages();
    await expect.poll(() => idsOf(a)).toEqual(all.slice(0, n));
  },
);

test("an edit keeps an import that another page has made since", async () => {
  const t = await startThread();
  const [agent, other] = [await t.page(), await t.page()];
  for (const id of ["u1", "u2"]) await say(agent, id);
  await expect.poll(() => other.isRunning || idsOf(other)).toEqual(["u1", "m1", "u2", "m2"]);
  agent.setMessages([...agent.messages.slice(0, 2), user("u2", "Better words")]);
  other.setMessages(other.messages.toSpliced(2, 0, user("old")));
  await other.saveMessages();
  await expect.poll(() => agent.thread.entries.has("old")).toBe(true);
  await agent.runAgent();
  expect(t.given()).toEqual(["u1", "m1", "old", "u2"]);
  expect(idsOf(agent)).toEqual(["u1", "m1", "old", "u2", "m3"]);
});

test.each([
  ["the first message", 50, []],
  ["a short page's first message", 2, ["u1", "m1"]],
])("an edit of %s is itself edited before it is confirmed", async (_which, pageSize, above) => {
  const t = await startThread();
  const other = await t.page();
  for (const id of above.length > 0 ? ["u1", "u2"] : ["u2"]) await say(other, id);
  const agent = await t.page({ pageSize });
  const runs = ["first", "second"].map((id) => (agent.setMessages([user(id)]), agent.runAgent()));
  await Promise.all(runs);
  expect(t.given()).toEqual([...above, "second"]);
});

test.each([
  ["the first message", [], (messages) => [messages.with(-1, user("edited"))]],
  ["a later message", ["u1", "m1"], (messages) => [messages.with(-1, user("edited"))]],
  [
    "a message under its id",
    ["u1", "m1"],
    (messages) => [messages.with(-1, { ...user("edited"), id: "sent" })],
  ],
  ["a message in two steps", [], () => [[], [user("edited")]]],
])("an edit of %s replaces it before it is confirmed", async (_which, above, listsOf) => {
  const t = await startThread();
  const agent = await t.page();
  if (above.length > 0) await say(agent, "u1");
  const first = say(agent, "sent");
  const lists = listsOf(agent.messages);
  for (const list of lists) agent.setMessages(list);
  await Promise.all([first, agent.runAgent()]);
  const edited = lists.at(-1).at(-1);
  expect(t.given()).toEqual([...above, edited.id]);
  const { messages } = await t.page();
  expect(messages.slice(above.length, -1)).toEqual([edited]);
  expect(agent.messages).toEqual(messages);
});

test("an edit of an unconfirmed message removes nothing that another device has added", async () => {
  const t = await startThread();
  const link = new Link();
  const [agent, other] = [await t.page({ fetch: link.fetch, WebSocket: link.WebSocket }), await t.page()];
  link.state = "deaf";
  link.onResponse = () => link.cut("down");
  const first = say(agent, "sent");
  await expect.poll(() => [idsOf(other), other.isRunning]).toEqual([["sent", "m1"], false]);
  await say(other, "other");
  agent.setMessages([user("edited")]);
  link.onResponse = () => {};
  link.cut();
  await Promise.all([first, agent.runAgent()]);
  expect(t.given()).toEqual(["sent", "m1", "other", "m2", "edited"]);
});

test.each([
  ["refused", (t) => t.plan({ fault: 402 })],
  ["stopped", (_t, agent) => agent.abortRun()],
])("removing an unconfirmed message that is then %s leaves no draft", async (_how, undo) => {
  const t = await startThread();
  const [agent, other] = [await t.page(), await t.page()];
  await say(agent, "u1");
  const sent = say(agent, "sent");
  agent.setMessages(agent.messages.slice(0, -1));
  undo(t, agent);
  await Promise.allSettled([sent]);
  expect([idsOf(agent), agent.thread.hasUnsent]).toEqual([["u1", "m1"], false]);
  await say(other, "other");
  await expect.poll(() => agent.messages).toEqual(other.messages);
});

test("removing a thread's first message, which is shown and then refused, leaves no draft", async () => {
  const t = await startThread();
  const [agent, other] = [await t.page(), await t.page()];
  t.plan({ fault: 402, before: () => expect.poll(() => agent.thread.entries.has("sent")).toBe(true) });
  const sent = say(agent, "sent");
  agent.setMessages([]);
  await expect(sent).rejects.toMatchObject({ status: 402 });
  expect(agent.thread.hasUnsent).toBe(false);
  await say(other, "other");
  await expect.poll(() => agent.messages).toEqual(other.messages);
});

test.each([
  [[], 50],
  [["u1"], 50],
  [["u1", "u2"], 2],
])("an edit replaces a message that is sent while %j loads, in pages of %d", async (ids, pageSize) => {
  const t = await startThread();
  const other = await t.page();
  for (const id of ids) await say(other, id);
  const kept = idsOf(other);
  const agent = t.loading({ pageSize });
  const first = say(agent, "sent");
  agent.setMessages([user("edited")]);
  await Promise.all([first, agent.runAgent()]);
  expect(t.given()).toEqual([...kept, "edited"]);
});

test("an unconfirmed message whose edit is discarded stays on its page when it is refused", async () => {
  const t = await startThread();
  const agent = await t.page();
  t.plan({ fault: 402 });
  const sent = say(agent, "sent");
  agent.setMessages([user("edited")]);
  agent.discardUnsent();
  await expect(sent).rejects.toMatchObject({ status: 402 });
  expect([idsOf(agent), agent.thread.hasUnsent]).toEqual([["sent"], true]);
});

test("a queued message's refusal is thrown, though the next one has started", async () => {
  const t = await startThread();
  const agent = await t.page();
  const hold = t.hold(2);
  t.plan({}, { fault: 402 });
  const first = say(agent, "u1");
  await hold.reached;
  const ended = Promise.allSettled([first, say(agent, "u2"), say(agent, "u3")]);
  await expect.poll(() => agent.thread.queue.filter(({ subject }) => subject).length).toBe(2);
  hold.release();
  expect((await ended).map(({ reason }) => reason?.status)).toEqual([undefined, 402, undefined]);
  expect(idsOf(agent)).toEqual(["u1", "m1", "u3", "m3", "u2"]);
});

test.each([
  ["the first", (messages) => messages.slice(2), ["u2", "m2", "u3", "m3"]],
  ["a middle", (messages) => messages.toSpliced(2, 2), ["u1", "m1", "u3", "m3"]],
  ["the last", (messages) => messages.slice(0, 4), ["u1", "m1", "u2", "m2"]],
  ["every", () => [], []],
])("removing %s exchange and sending takes it off the branch", async (_which, remove, kept) => {
  const t = await startThread();
  const agent = await t.page();
  for (const id of ["u1", "u2", "u3"]) await say(agent, id);
  agent.setMessages(remove(agent.messages));
  await say(agent, "u4");
  expect(t.given()).toEqual([...kept, "u4"]);
  expect(idsOf(await t.page())).toEqual([...kept, "u4", "m4"]);
});

test("a frontend tool runs once, though pages open while it runs and while its follow-up streams", async () => {
  const t = await startThread();
  const [started, finish] = [Promise.withResolvers(), Promise.withResolvers()];
  const runs = [];
  const config = locate((args) => (runs.push(args), started.resolve(), finish.promise));
  const [a, b] = [await t.page(config), await t.page(config)];
  t.plan({ kind: "frontendTool" });
  await say(a, "u1", { forwardedProps: { model: "big" } });
  await started.promise;
  const during = await t.page(config);
  const hold = t.hold(4);
  finish.resolve({ city: "Bern" });
  await hold.reached;
  const later = await t.page(config);
  hold.release();
  for (const page of [a, b, during, later]) {
    await expect
      .poll(() => page.isRunning || outline(page))
      .toEqual(["u1", "m1", 'c1: {"city":"Bern"}', "m2"]);
  }
  expect(runs).toEqual([{ for: "c1" }]);
  expect(t.route.calls.map(({ body }) => body.tools[0].name)).toEqual(["locate", "locate"]);
});

test("a frontend tool that throws gives its call an error, and a Stop while it runs starts no run", async () => {
  const t = await startThread();
  const [started, finish] = [Promise.withResolvers(), Promise.withResolvers()];
  const agent = await t.page(locate(() => (started.resolve(), finish.promise)));
  t.plan({ kind: "frontendTools" });
  await say(agent, "u1");
  await started.promise;
  await agent.stop();
  finish.reject(new Error("No signal."));
  await expect.poll(() => agent.messages.at(-2)).toMatchObject({ toolCallId: "d1", error: "No signal." });
  await say(agent, "u2");
  expect(t.app.given.map(outline)).toEqual([
    ["u1"],
    ["u1", "m1", "c1: No signal.", "d1: No signal.", "n1", "u2"],
  ]);
});

test("a run that follows a frontend tool and fails with nothing to show gives every page its error", async () => {
  const t = await startThread();
  const agent = await t.page(locate(() => "here"));
  t.plan({ kind: "frontendTool" }, { fault: "break", at: 1 });
  await say(agent, "u1");
  await expect.poll(() => agent.thread.error?.code).toBe("agent_stream_broken");
  expect((await t.page()).thread.error.code).toBe("agent_stream_broken");
});

test("trying again after a tool ran keeps the failed version in reach, and says so", async () => {
  const t = await startThread();
  const agent = await t.page();
  t.plan({ kind: "backendTool", fault: "break", at: 7 });
  await say(agent, "u1");
  expect(agent.thread.error).toMatchObject({ code: "agent_stream_broken" });
  agent.setMessages(agent.messages.slice(0, 1));
  await agent.runAgent();
  const { versions, retried_tool } = agent.thread.entries.get("m2");
  expect(retried_tool).toBe(true);
  await agent.selectVersion(versions[0]);
  expect(outline(agent)).toEqual(["u1", "m1", "c1: 21 °C"]);
});

test("when one page tries again after a 500, the other drops the error and shows the answer", async () => {
  const t = await startThread();
  const [a, b] = [await t.page(), await t.page()];
  t.plan({ fault: 500 });
  const failure = { status: 500, message: "The answer failed. Please try again." };
  await expect(say(a, "u1")).rejects.toMatchObject(failure);
  await expect.poll(() => b.thread.error).toMatchObject(failure);
  await a.runAgent();
  await expect.poll(() => b.isRunning || idsOf(b)).toEqual(["u1", "m2"]);
  expect([a.thread.error, b.thread.error]).toEqual([undefined, undefined]);
});

test("six pages share one socket, and any of them stops the run", async () => {
  const t = await startThread();
  let sockets = 0;
  const Counted = new Proxy(WebSocket, { construct: (Socket, args) => (sockets++, new Socket(...args)) });
  const pages = await Promise.all(Array.from({ length: 6 }, () => t.page({ WebSocket: Counted })));
  const hold = t.hold(4);
  const run = say(pages[0], "u1");
  for (const page of pages) await expect.poll(() => page.messages[1]?.content).toBe("Words of m1, ");
  await pages[5].stop();
  expect(pages[5].isRunning).toBe(false);
  await Promise.all([run, hold.aborted]);
  expect(sockets).toBe(1);
});

test("a Stop that comes straight after the message stops it, and the next message is answered", async () => {
  const t = await startThread();
  const agent = await t.page();
  const hold = t.hold(0);
  const run = say(agent, "u1");
  await hold.reached;
  await Promise.all([agent.stop(), run, hold.aborted, say(agent, "u2", { onBusy: "interrupt" })]);
  expect(idsOf(agent)).toEqual(["u1", "u2", "m2"]);

  const unsent = say(agent, "u3");
  await Promise.all([agent.stop(), unsent]);
  expect(t.app.given).toHaveLength(2);
  expect(agent.thread).toMatchObject({ hasUnsent: true, error: undefined });
});

test("a Stop ends a run whose route has not yet responded", async () => {
  const t = await startThread();
  const [called, never] = [Promise.withResolvers(), new Promise(() => {})];
  const link = new Link();
  const agent = await t.page({ WebSocket: link.WebSocket });
  t.plan({ before: () => (called.resolve(), never) });
  link.state = "deaf";
  const run = say(agent, "u1");
  await called.promise;
  const stopped = agent.stop();
  link.cut();
  await Promise.all([run, stopped]);
  expect(await t.gateway.call("/v1/sessions/t")).toMatchObject({ status: "cancelled" });
});

test.each([
  ["before it has output", 2],
  ["in mid-answer", 4],
])("an edit under a new id replaces the message being answered, %s", async (_when, count) => {
  const t = await startThread();
  const agent = await t.page();
  await say(agent, "u1");
  t.hold(count);
  const run = say(agent, "u2");
  await expect.poll(() => agent.state.runs).toEqual([1, 2]);
  agent.setMessages([...agent.messages.slice(0, 2), user("u3")]);
  await Promise.all([run, agent.runAgent()]);
  expect(idsOf(await t.page())).toEqual(["u1", "m1", "u3", "m3"]);
});

test("messages that are sent at once, from one page or two, are answered in order", async () => {
  const t = await startThread();
  const [a, b] = [await t.page(), await t.page()];
  const results = await Promise.all([say(a, "a1"), say(b, "b1"), say(a, "a2")]);
  const fresh = await t.page();
  expect(idsOf(fresh).filter((_id, index) => index % 2)).toEqual(["m1", "m2", "m3"]);
  expect(idsOf(fresh).indexOf("a1")).toBeLessThan(idsOf(fresh).indexOf("a2"));
  expect(t.given()).toEqual(idsOf(fresh).slice(0, -1));
  const answerTo = (id) => [fresh.messages[idsOf(fresh).indexOf(id) + 1]];
  expect(results.map(({ newMessages }) => newMessages)).toEqual(["a1", "b1", "a2"].map(answerTo));
});

test("a page notices that someone else has signed in, and approves nothing", async () => {
  const t = await startThread();
  let { token } = t;
  const agent = await t.page({ getToken: () => token });
  t.plan({ kind: "approval" });
  await say(agent, "u1");
  token = await t.gateway.mint({ sub: "bob" });
  await expect(agent.runAgent(approve("i1 for c1"))).rejects.toMatchObject({ code: "user_changed" });
  expect(t.app.ran).toEqual([]);
});

test("a stored file is sent by reference, and the route gets it whole", async () => {
  const t = await startThread();
  const sizes = [];
  const agent = await t.page({ fetch: (url, init) => (sizes.push(init.body?.length), fetch(url, init)) });
  const source = { type: "data", mimeType: "image/png", value: Buffer.alloc(300_000, 7).toString("base64") };
  const picture = user("u1", [{ type: "image", source }]);
  agent.addMessage(picture);
  await agent.runAgent();
  await say(agent, "u2");
  expect(sizes.at(-1)).toBeLessThan(2_000);
  expect(t.app.given[1].messages[0]).toEqual(picture);
  expect((await t.page()).messages[0]).toEqual(picture);
});
