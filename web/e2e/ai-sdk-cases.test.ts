// Ways in which a chat once went wrong, each on the kinds of page that it concerns.
import { randomBytes } from "node:crypto";
import { Chat } from "@ai-sdk/react";
import { WebSocketChatTransport } from "ai";
import { expect, onTestFinished, test } from "vitest";
import {
  answer,
  everyPage,
  hook,
  pagesOf,
  say,
  shows,
  startChatApp,
  stock,
  texts,
  toolPart,
  transport,
} from "./ai-sdk-pages.ts";
import { delta, startGateway } from "./gateway.ts";
import { refusalOf } from "./oracle/ai-sdk-app.ts";
import { Link } from "./oracle/link.ts";
import { upTo } from "./routes.ts";

const approve = (chat) =>
  chat.addToolApprovalResponse({ id: toolPart(chat, "pay").approval.id, approved: true });
const eventsOf = async (gateway, type) =>
  (await gateway.call("/v1/sessions/c/events").catch(() => ({ events: [] }))).events.filter(
    (event) => event.type === type,
  );
const logged = (gateway, type, count) => expect.poll(() => eventsOf(gateway, type)).toHaveLength(count);
const started = (request_id, turn_id = request_id) => ({ type: "turn.started", turn_id, request_id });
const wholeTurn = (request, text, turn_id = request) => [
  started(request, turn_id),
  delta(text),
  { type: "turn.completed", turn_id },
];

test.each(everyPage)("with %s, Stop during an approved tool closes the call", async (kind) => {
  const { model, route, load } = await startChatApp();
  const chat = await load(kind);
  model.replies = [{ tools: ["pay"] }];
  await say(chat, "one");
  const hold = route.holdAfter("c", 1);
  await approve(chat);
  await hold.reached;
  await chat.stopAnswer();
  await say(chat, "two");
  await shows(chat, ["one", "", "two", answer(3)]);
  for (const seen of [await load(), { messages: model.given[2] }]) {
    expect(toolPart(seen, "pay")).toMatchObject({
      state: "output-error",
      errorText: expect.stringContaining("may have run"),
    });
  }
});

test.each(everyPage)("with %s, the chat goes on after a 429 to an approval", async (kind) => {
  const { model, load } = await startChatApp();
  const chat = await load(kind);
  model.replies = [{ tools: ["pay"] }, { refuse: 429 }];
  await say(chat, "one");
  await approve(chat);
  await expect.poll(() => chat.error?.message).toBe(refusalOf(2));
  await say(chat, "two");
  await shows(chat, ["one", "", "two", answer(3)]);
  expect([toolPart(await load(), "pay").state, model.ran]).toEqual([
    expect.stringMatching(/^output-(denied|error)$/),
    [],
  ]);
});

test.each([transport, hook])("with %s, the route is given what a cut-off tab missed", async (kind) => {
  const { model, load } = await startChatApp();
  const link = new Link();
  const a = await load();
  await say(a, "one");
  const b = await load(kind, { through: { fetch: link.fetch, WebSocket: link.WebSocket } });
  await shows(b, ["one", answer(1)]);
  link.cut("down");
  await say(a, "two");
  link.cut();
  await say(b, "three");
  const all = ["one", answer(1), "two", answer(2), "three", answer(3)];
  expect(texts(model.given[2])).toEqual(all.slice(0, -1));
  for (const page of kind === hook ? [a, b] : [a]) await shows(page, all);
});

test.each([transport, hook])(
  "with %s, a message sent before the history has loaded follows it",
  async (kind) => {
    const { model, open, load } = await startChatApp();
    await say(await load(), "one");
    const early = open(kind);
    await Promise.all([early.history?.(), say(early, "two")]);
    expect(texts(model.given[1])).toEqual(["one", answer(1), "two"]);
  },
);

test.each(everyPage)(
  "with %s, a refused regenerate changes nothing, and a reload shows why",
  async (kind) => {
    const { model, load } = await startChatApp();
    const chat = await load(kind);
    model.replies = [{}, {}, { refuse: 402 }];
    await say(chat, "one");
    await say(chat, "two");
    await chat.regenerate({ messageId: "answer-1" });
    expect(chat.error.message).toBe(refusalOf(3));
    for (const page of kind === hook ? [chat, await load()] : [await load()]) {
      expect(texts(page.messages)).toEqual(["one", answer(1), "two", answer(2)]);
      expect(page.error).toMatchObject({ code: "agent_rejected", status: 402, body: refusalOf(3) });
    }
  },
);

test.each([transport, hook])("with %s, a removed exchange is off the current branch", async (kind) => {
  const { load } = await startChatApp();
  const chat = await load(kind);
  for (const text of ["one", "two", "three"]) await say(chat, text);
  chat.messages = chat.messages.toSpliced(2, 2);
  await say(chat, "four");
  await shows(await load(), ["one", answer(1), "three", answer(3), "four", answer(4)]);
});

test.each(everyPage)(
  "with %s, a reload while the follow-up streams runs no client tool again",
  async (kind) => {
    const { model, route, load } = await startChatApp();
    const calls = [];
    const onToolCall = ({ toolCall }) => void calls.push(toolCall.toolCallId);
    const chat = await load(kind, { onToolCall });
    model.replies = [{ tools: ["locate"] }];
    await say(chat, "one");
    await expect.poll(() => calls).toHaveLength(1);
    const hold = route.holdAfter("c", 4);
    await chat.addToolOutput({ tool: "locate", toolCallId: calls[0], output: "here" });
    await expect.poll(() => texts(chat.messages)).toEqual(["one", "Answer "]);
    const reloaded = await load(kind, { onToolCall });
    await expect.poll(() => reloaded.status).toBe("streaming");
    hold.release();
    await shows(reloaded, ["one", answer(2)]);
    expect([calls, toolPart(reloaded, "locate").output]).toEqual([["locate-1-0"], "here"]);
  },
);

test.each(everyPage)(
  "with %s, a transient part before start leaves one message after a reload",
  async (kind) => {
    const { model, route, load } = await startChatApp();
    const chat = await load(kind);
    model.replies = [{ early: true }];
    const hold = route.holdAfter("c", 5);
    const sent = say(chat, "one");
    await expect.poll(() => texts(chat.messages)).toEqual(["one", "Answer "]);
    const reloaded = await load(kind);
    await expect.poll(() => reloaded.status).toBe("streaming");
    hold.release();
    await sent;
    await shows(reloaded, ["one", answer(1)]);
    expect(reloaded.messages).toEqual(chat.messages);
  },
);

test.each(everyPage)("with %s, an approval that a message has passed by is superseded", async (kind) => {
  const { model, load } = await startChatApp();
  const chat = await load(kind);
  model.replies = [{ tools: ["pay"] }];
  await say(chat, "one");
  await say(chat, "two");
  await approve(chat);
  await say(chat, "three");
  await shows(chat, ["one", "", "two", answer(2), "three", answer(3)]);
  expect(toolPart(kind === hook ? chat : await load(), "pay")).toMatchObject({
    state: "output-denied",
    approval: { approved: false, reason: expect.stringContaining("superseded") },
  });
  expect(model.ran).toEqual([]);
});

test.each(everyPage)("with %s, trying again after a tool has run keeps the failed version", async (kind) => {
  const { model, load } = await startChatApp();
  const chat = await load(kind);
  model.replies = [{ tools: ["pay"] }, { breaksAfter: 3 }];
  await say(chat, "one");
  await approve(chat);
  await expect.poll(() => chat.status).toBe("error");
  await chat.regenerate();
  const page = await load();
  const { versions, retried_tool } = page.snapshot.entries.get("answer-3");
  expect([versions.length, retried_tool]).toEqual([2, true]);
  await page.selectVersion(versions[0]);
  expect(toolPart(page, "pay")).toMatchObject({ state: "output-available", output: { runs: 1 } });
});

test.each(everyPage)("when a tab with %s tries again after a 500, another shows the answer", async (kind) => {
  const { model, load } = await startChatApp();
  const [a, b] = [await load(kind), await load()];
  model.replies = [{ refuse: 500 }];
  await say(a, "one");
  await expect.poll(() => b.error?.status).toBe(500);
  await a.regenerate();
  for (const page of [a, b]) await shows(page, ["one", answer(2)]);
});

test.each(everyPage)("with %s, two tabs that send at once are both answered, in order", async (kind) => {
  const { model, route, gateway, load } = await startChatApp(kind === hook ? {} : { ON_BUSY: "queue" });
  const tabs = [await load(kind), await load(kind)];
  const hold = route.holdAfter("c", 2);
  const sent = tabs.map((tab, index) => say(tab, `tab ${index}`));
  await logged(gateway, "conversation.changed", 1);
  hold.release();
  await Promise.all(sent);
  const [first, , second] = texts(model.given[1]);
  expect([first, second].sort()).toEqual(["tab 0", "tab 1"]);
  expect(tabs.map(({ error }) => error)).toEqual([undefined, undefined]);
  await shows(await load(), [first, answer(1), second, answer(2)]);
});

test("a queued message's refusal has its status, though the next one has started", async () => {
  const { model, route, gateway, load } = await startChatApp();
  const errors = [];
  const chat = await load(hook, { onError: ({ status }) => errors.push(status) });
  const hold = route.holdAfter("c", 2);
  model.replies = [{}, { refuse: 402 }];
  const first = say(chat, "one");
  await hold.reached;
  const sent = [first, say(chat, "two"), say(chat, "three")];
  await logged(gateway, "conversation.changed", 2);
  hold.release();
  await Promise.all(sent);
  expect(errors).toEqual([402]);
  expect(texts(chat.messages)).toEqual(["one", answer(1), "three", answer(3), "two"]);
});

test("a short page removes its first exchange twice, before the first removal is confirmed", async () => {
  const { load } = await startChatApp();
  const other = await load();
  for (const text of ["one", "two", "three", "four"]) await say(other, text);
  const chat = await load(hook, { pageSize: 6 });
  await Promise.all([1, 2].map(() => chat.setMessages((messages) => messages.slice(2))));
  await shows(other, ["one", answer(1), "four", answer(4)]);
});

test("a message is edited before it is confirmed", async () => {
  const { load } = await startChatApp();
  const [chat, other] = [await load(), await load()];
  const first = chat.sendMessage({ id: "m", role: "user", parts: [{ type: "text", text: "sent" }] });
  await Promise.all([first, chat.sendMessage({ text: "edited", messageId: "m" })]);
  for (const page of [chat, other]) await shows(page, ["edited", answer(2)]);
});

/** A chat with one exchange, whose second message has a request that the gateway has not got yet. */
async function startSending(replies = []) {
  const app = await startChatApp();
  const [chat, other] = [await app.load(), await app.load()];
  await say(chat, "one");
  app.model.replies = replies;
  const sent = say(chat, "sent");
  while (chat.status === "ready") await Promise.resolve();
  return { ...app, chat, other, sent };
}

const edited = { id: "sent", role: "user", parts: [{ type: "text", text: "edited" }] };

test.each(
  [
    ["removed", (chat) => chat.setMessages((all) => all.slice(0, -1)), []],
    ["replaced", (chat) => chat.setMessages((all) => all.with(-1, edited)), ["edited"]],
    ["edited", (chat) => chat.sendMessage({ messageId: "sent", parts: edited.parts }), ["edited", answer(3)]],
  ].flatMap(([how, ...rest]) => [
    [how, "answers", ...rest],
    [how, "refuses", ...rest],
  ]),
)("a message is %s while its request is on its way to a route that %s it", async (_, route, change, rest) => {
  const { chat, other, sent } = await startSending(route === "refuses" ? [{ refuse: 402 }] : []);
  await Promise.all([change(chat), sent]);
  for (const page of [chat, other])
    await expect.poll(() => texts(page.messages)).toEqual(["one", answer(1), ...rest]);
  expect(chat.snapshot.hasUnsent).toBe(false);
});

test.each([
  ["copied", {}],
  ["given metadata", { metadata: { read: true } }],
])("a message that is %s on its way keeps its answer", async (_, fields) => {
  const { chat, sent, load } = await startSending();
  await Promise.all([chat.setMessages((all) => all.map((each) => ({ ...each, ...fields }))), sent]);
  await shows(await load(), ["one", answer(1), "sent", answer(2)]);
});

test.each(["stopped", "refused"])(
  "a regenerate of a message that is %s on its way leaves no draft",
  async (how) => {
    const { chat, model, sent } = await startSending(how === "refused" ? [{ refuse: 402 }] : []);
    await Promise.all([how === "stopped" && chat.stop(), chat.regenerate(), sent]);
    expect([chat.status, chat.snapshot.hasUnsent]).toEqual(["ready", false]);
    await say(chat, "next");
    expect(texts(model.given.at(-1).filter(({ role }) => role === "user"))).toEqual(["one", "sent", "next"]);
  },
);

test("a refusal goes from every page once the messages change", async () => {
  const { model, load } = await startChatApp();
  const [a, b] = [await load(), await load()];
  model.replies = [{ refuse: 500 }];
  await say(a, "one");
  await expect.poll(() => b.error?.status).toBe(500);
  await a.setMessages(a.messages);
  for (const page of [a, b, await load()]) await shows(page, ["one"]);
});

test.each(everyPage)("with %s, the death of a worker is told in a sentence", async (kind) => {
  const { gateway, load } = await pagesOf(await startGateway({ RECOVERY_WINDOW: "1s" }));
  const chat = await load(kind);
  const sent = say(chat, "one");
  await logged(gateway, "user.message", 1);
  const { fence } = await gateway.call("/v1/sessions/c/lease", { owner: "worker", ttl_ms: 5000 });
  const headers = { Authorization: `Bearer ${gateway.key}`, "Lastword-Fence": fence };
  const body = JSON.stringify([started("one"), delta("Half")]);
  expect((await fetch(`${gateway.url}/v1/sessions/c/events`, { method: "POST", headers, body })).status).toBe(
    200,
  );
  await sent;
  expect(chat.error.message).toMatch(/^[A-Z][^_{]+\.$/);
  expect((await load()).error).toMatchObject({ code: "agent_lost", message: chat.error.message });
});

test("a tab notices that another user has signed in, and approves nothing", async () => {
  const { model, gateway, load } = await startChatApp();
  let user = "ada";
  const chat = await load(hook, { getToken: () => gateway.mint({ sub: user, scope: "read send" }) });
  model.replies = [{ tools: ["pay"] }];
  await say(chat, "one");
  user = "bob";
  await approve(chat);
  await expect.poll(() => chat.error?.code).toBe("user_changed");
  await expect
    .poll(() => [chat.status, toolPart(chat, "pay").state])
    .toEqual(["error", "approval-requested"]);
  expect([model.given.length, toolPart(await load(), "pay").state]).toEqual([1, "approval-requested"]);
});

test("18 images of 3 MB all stay, and each is uploaded once", async () => {
  const { model, load } = await startChatApp();
  const urls = upTo(18).map(() => `data:image/png;base64,${randomBytes(3e6).toString("base64")}`);
  let uploaded = 0;
  const chat = await load(hook, {
    fetch: (url, init) => ((uploaded += init.body?.length ?? 0), fetch(url, init)),
  });
  for (const [index, url] of urls.entries()) {
    const message = {
      id: `image-${index}`,
      role: "user",
      parts: [{ type: "file", mediaType: "image/png", url }],
    };
    await chat.setMessages((messages) => [...messages, message]);
  }
  await say(chat, "Compare them.");
  expect(chat.error).toBeUndefined();
  expect(uploaded).toBeLessThan(19 * urls[0].length);
  const fresh = await load();
  while (fresh.snapshot.hasEarlier) await fresh.loadEarlier();
  for (const messages of [fresh.messages, model.given[0]]) {
    expect(messages.slice(0, 18).map(({ parts }) => urls.indexOf(parts[0].url))).toEqual(upTo(18));
  }
});

test.each(everyPage)(
  "with %s, two requests before a subscribing agent starts get an answer each",
  async (kind) => {
    const { gateway, load } = await pagesOf(await startGateway());
    const [a, b] = [await load(kind), await load(kind)];
    const sent = [say(a, "one")];
    await logged(gateway, "user.message", 1);
    sent.push(say(b, "two"));
    await logged(gateway, "user.message", 2);
    await gateway.publish("c", ...wholeTurn("one", "First"), ...wholeTurn("two", "Second"));
    await Promise.all(sent);
    const all = ["one", "First", "two", "Second"];
    await shows(a, kind === hook ? all : all.slice(0, 2));
    await shows(b, kind === hook ? all : all.slice(2));
  },
);

/** A chat whose native agent has begun to answer "one". `finish` ends that turn, and answers "two". */
async function slowAgent(kind, options) {
  const { gateway, load } = await pagesOf(await startGateway());
  const chat = await load(kind, options);
  void say(chat, "one");
  await logged(gateway, "user.message", 1);
  await gateway.publish("c", started("one"), delta("Half"));
  await expect.poll(() => texts(chat.messages)).toEqual(["one", "Half"]);
  async function finish() {
    await gateway.publish("c", { type: "turn.cancelled", turn_id: "one" });
    await logged(gateway, "user.message", 2);
    await gateway.publish("c", ...wholeTurn("two", "Second"));
    await shows(chat, ["one", "Half", "two", "Second"]);
  }
  const waiting = () =>
    expect.poll(async () => (await gateway.call("/v1/sessions/c/messages")).queue).toHaveLength(1);
  return { gateway, chat, waiting, finish };
}

test.each(everyPage)(
  "with %s, a message after Stop waits for an agent that is slow to cancel",
  async (kind) => {
    const { gateway, chat, waiting, finish } = await slowAgent(kind);
    const stopped = chat.stopAnswer();
    await logged(gateway, "turn.cancel_requested", 1);
    const sent = say(chat, "two");
    await waiting();
    await Promise.all([stopped, sent, finish()]);
  },
);

test.each(everyPage)("with %s, experimental_sendQueuedMessageNow is answered", async (kind) => {
  // The stock transport cannot tell the gateway of a Stop, so it asks to interrupt.
  const through = kind === stock ? { headers: { "Lastword-On-Busy": "interrupt" } } : {};
  const { gateway, chat, waiting, finish } = await slowAgent(kind, { experimental_queue: true, through });
  await say(chat, "two");
  const sent = chat.experimental_sendQueuedMessageNow("two");
  await logged(gateway, "turn.cancel_requested", 1);
  // The hook's own stop waits for the ending.
  if (kind !== hook) await waiting();
  await Promise.all([sent, finish()]);
});

/** An app whose page sends what `bodyOf` makes, and whose route reads the rest from the gateway. */
async function lastMessageApp(kind, bodyOf) {
  const app = await startChatApp({}, async () => {
    const { messages } = await app.gateway.call("/v1/ai-sdk/chat/c/messages");
    return messages.flatMap(({ message }) => message ?? []);
  });
  const through = {
    prepareSendMessagesRequest: (request) => ({ body: bodyOf(request), headers: request.headers }),
  };
  return { ...app, chat: await app.load(kind, { through }), through };
}
const lastOnly = ({ id, messages }) => ({ id, message: messages.at(-1) });

test.each(everyPage)("with %s, the body {message, id} can regenerate, after a 500 too", async (kind) => {
  const { model, chat, load } = await lastMessageApp(kind, lastOnly);
  model.replies = [{}, {}, { refuse: 500 }];
  await say(chat, "one");
  await chat.regenerate();
  await shows(chat, ["one", answer(2)]);
  await say(chat, "two");
  await chat.regenerate();
  for (const page of [chat, await load()]) await shows(page, ["one", answer(2), "two", answer(4)]);
});

test.each(everyPage)(
  "with %s and the body {message, id}, a reload after an approval has the whole message",
  async (kind) => {
    const { model, route, chat, load, through } = await lastMessageApp(kind, lastOnly);
    model.replies = [{ tools: ["pay"] }];
    await say(chat, "one");
    const hold = route.holdAfter("c", 2);
    await approve(chat);
    await hold.reached;
    const reloaded = await load(kind, { through });
    await expect.poll(() => reloaded.status).toBe("streaming");
    hold.release();
    for (const page of [chat, reloaded]) await shows(page, ["one", answer(2)]);
    const kinds = reloaded.messages[1].parts.map(({ type }) => type);
    expect(kinds).toEqual(["step-start", "reasoning", "tool-pay", "step-start", "text"]);
  },
);

test.each(everyPage)("with %s, the body {trigger, id, messageId} regenerates", async (kind) => {
  const { chat, load } = await lastMessageApp(kind, ({ id, trigger, messageId, messages }) =>
    trigger === "submit-message" ? { trigger, id, message: messages.at(-1) } : { trigger, id, messageId },
  );
  await say(chat, "one");
  await say(chat, "two");
  await chat.regenerate({ messageId: "answer-1" });
  for (const page of [chat, await load()]) await shows(page, ["one", answer(3)]);
});

test.each(everyPage)("with %s, the chat's id may be in a header", async (kind) => {
  const { load } = await startChatApp();
  const prepareSendMessagesRequest = ({ id, messages, headers }) => ({
    headers: { ...headers, "X-Session-ID": id },
    body: { messages },
  });
  await say(await load(kind, { through: { prepareSendMessagesRequest } }), "one");
  await shows(await load(), ["one", answer(1)]);
});

test("WebSocketChatTransport may ask for protocols", async () => {
  const { gateway, token } = await startChatApp();
  const url = `${gateway.url}/v1/ai-sdk/ws`;
  const socket = new WebSocketChatTransport({ url, params: { token }, protocols: ["chat.v2", "chat.v1"] });
  onTestFinished(() => socket.close());
  const chat = new Chat({ id: "c", transport: socket });
  await say(chat, "one");
  await shows(chat, ["one", answer(1)]);
});

test.each(everyPage)("with %s, a native agent is told of the body and of a regenerate", async (kind) => {
  const { gateway, load } = await pagesOf(await startGateway());
  const chat = await load(kind, { through: { body: { model: "big" } } });
  for (const [index, ask] of [() => say(chat, "one"), () => chat.regenerate()].entries()) {
    const asked = ask();
    await logged(gateway, "user.message", index + 1);
    await gateway.publish("c", ...wholeTurn("one", `Try ${index}`, `t${index}`));
    await asked;
  }
  expect(await eventsOf(gateway, "user.message")).toMatchObject([
    { trigger: "submit", body: { model: "big" } },
    { trigger: "regenerate", body: { model: "big" } },
  ]);
  for (const page of [chat, await load()]) await shows(page, ["one", "Try 1"]);
});

test.each(everyPage)("with %s, a page that reads an answer takes a Stop from elsewhere", async (kind) => {
  const { route, load } = await startChatApp();
  const chat = await load(kind);
  route.holdAfter("c", 4);
  const sent = say(chat, "one");
  await expect.poll(() => texts(chat.messages)).toEqual(["one", "Answer "]);
  await (await load()).stop();
  await sent;
  await shows(chat, ["one", "Answer "]);
});

test.each(everyPage)(
  "with %s, a subject of 24 Cyrillic letters can chat under a grant template",
  async (kind) => {
    const { gateway } = await startChatApp({ GRANT_TEMPLATE: "{sub}:*" });
    const { load } = await pagesOf(gateway, { sub: "ж".repeat(24), sessions: undefined });
    const id = crypto.randomUUID();
    await say(await load(kind, { id }), "one");
    await shows(await load(hook, { id }), ["one", answer(1)]);
  },
);

test("a page whose message was queued leaves a regenerated answer's tool to the page that asked", async () => {
  const { model, route, gateway, load } = await startChatApp();
  const calledAt = [];
  const chat = await load(hook, { onToolCall: () => void calledAt.push(Date.now()) });
  const hold = route.holdAfter("c", 2);
  const first = say(chat, "one");
  await hold.reached;
  const second = say(chat, "two");
  await logged(gateway, "conversation.changed", 1);
  hold.release();
  await Promise.all([first, second]);
  // The page that asks runs no tools, so the first gets the call once it has waited.
  const other = await load();
  model.replies = [{ tools: ["locate"] }];
  await other.regenerate();
  await expect.poll(() => calledAt).toHaveLength(1);
  const ended = (await eventsOf(gateway, "turn.completed")).at(-1);
  // The wait is at least 300 ms.
  expect(calledAt[0] - ended.ts).toBeGreaterThanOrEqual(290);
});

test("a client's tool runs after all if the queued message that would pass it by is refused", async () => {
  const { model, route, gateway, load } = await startChatApp();
  const onToolCall = ({ toolCall: { toolCallId } }) =>
    void chat.addToolOutput({ tool: "locate", toolCallId, output: "here" });
  const chat = await load(hook, { onToolCall });
  const hold = route.holdAfter("c", 2);
  model.replies = [{ tools: ["locate"] }, { refuse: 402 }];
  const first = say(chat, "one");
  await hold.reached;
  const second = say(chat, "two");
  await logged(gateway, "conversation.changed", 1);
  hold.release();
  await Promise.all([first, second]);
  const other = await load();
  await expect.poll(() => toolPart(other, "locate").output).toBe("here");
  expect([chat.error?.status, chat.snapshot.hasUnsent]).toEqual([402, true]);
  await chat.regenerate();
  await shows(other, ["one", "", "two", answer(3)]);
  expect(toolPart({ messages: model.given[2] }, "locate").output).toBe("here");
});
