import { beforeEach, describe, expect, test, vi } from "vitest";
import { delta, emptyState, FakeGateway, pass, record, refusal, fakeTheClock } from "./fakes.ts";

fakeTheClock();

let gateway;
beforeEach(() => void (gateway = new FakeGateway()));

const rotated = { type: "token.stale", reason: "rotated" };

describe.each(["websocket", "sse"])("over %s", (transport) => {
  async function live(options = {}) {
    const { client, app } = gateway.connect({ transport, ...options });
    const seen = record(client);
    await pass();
    return { client, app, seen };
  }

  test("a turn loses its server, is refused twice, gets a new token and goes on", async () => {
    const { client, app, seen } = await live();
    gateway.publish("s", delta("first half ✓ "));
    await pass();
    gateway.tokens = new Set(["new"]);
    gateway.drop();
    gateway.publish("s", delta("second half"));
    await pass(1000 + 5000);
    app.token = "new";
    client.tokenChanged();
    expect(app.asked).toBe(4);
    await pass();
    expect(seen.phases.join(" ")).toBe(
      "connecting live reconnecting connecting auth-blocked connecting auth-blocked connecting live",
    );
    expect(seen.text).toBe("first half ✓ second half");
    expect(seen.frames.slice(-3).map((frame) => frame.type)).toEqual(["subscribed", "events", "synced"]);
  });

  test("token.stale moves to the new token while the phase stays live", async () => {
    const { app, seen } = await live();
    gateway.publish("s", delta("a"));
    gateway.tokens = new Set([(app.token = "new")]);
    gateway.broadcast(rotated);
    await pass();
    gateway.publish("s", delta("b"));
    await pass();
    expect([...gateway.received, ...gateway.requests].at(-1).token).toBe("new");
    expect(gateway.connections).toBe(transport === "sse" ? 2 : 1);
    expect(seen).toMatchObject({ phases: ["connecting", "live"], text: "ab" });
  });

  test("an app with no newer token yet is asked again, and the stale one is not resent", async () => {
    const { app, seen } = await live();
    gateway.tokens = new Set(["new"]);
    gateway.broadcast(rotated);
    await pass(7000);
    app.token = "new";
    await pass(15_000);
    expect(app.asked).toBe(4);
    expect(seen.phases).toEqual(["connecting", "live"]);
  });

  test("tokens that are born expiring are renewed at half their life, not in a loop", async () => {
    let minted = 0;
    await live({ getToken: () => (gateway.tokens.add(`t${++minted}`), `t${minted}`) });
    gateway.broadcast({ type: "token.stale", reason: "expiring", deadline: Date.now() + 10_000 });
    await pass(4999);
    expect(minted).toBe(1);
    await pass(1);
    expect(minted).toBe(2);
  });

  test("heartbeats keep a quiet stream live, and silence makes it stale", async () => {
    const { seen } = await live();
    for (let beat = 0; beat < 8; beat++) {
      await pass(15_000);
      gateway.broadcast({ type: "heartbeat" });
    }
    expect(seen.phases).toEqual(["connecting", "live"]);
    await pass(40_000);
    expect(seen.phases).toEqual(["connecting", "live", "stale", "connecting", "live"]);
    expect(gateway.peers.size).toBe(1);
  });

  test("a forbidden session is blocked and retried alone, with a fresh token", async () => {
    const { client, app, seen } = await live();
    gateway.forbidden.add("other");
    const other = record(client, "other");
    await pass();
    gateway.forbidden.clear();
    gateway.tokens.add((app.token = "wider"));
    await pass(5000);
    expect(other.phases).toEqual(["connecting", "auth-blocked", "connecting", "live"]);
    expect([...gateway.received, ...gateway.requests].map(({ token }) => token)).toContain("wider");
    expect(seen.phases).toEqual(["connecting", "live"]);
  });

  test("a getToken that fails is retried like a lost connection", async () => {
    const getToken = vi.fn().mockRejectedValueOnce(new Error("offline")).mockResolvedValue("old\n");
    const { seen } = await live({ getToken });
    await pass(1000);
    expect(seen.phases).toEqual(["connecting", "reconnecting", "connecting", "live"]);
  });

  test.each(["online", "pageshow"])("%s retries at once", async (name) => {
    const page = new EventTarget();
    vi.stubGlobal("addEventListener", page.addEventListener.bind(page));
    const { seen } = await live();
    gateway.drop();
    await pass();
    page.dispatchEvent(new Event(name));
    expect(seen.phases.slice(-2)).toEqual(["reconnecting", "connecting"]);
  });

  test("a cursor resumes, and one from another history resets the view", async () => {
    gateway.publish("s", delta("a"), delta("b"));
    const { client } = gateway.connect({ transport });
    const resumed = record(client, "s", { cursor: "1" });
    const session = client.session("s");
    session.subscribe(() => {});
    await pass();
    expect(resumed.text).toBe("b");
    expect(session.view.items).toMatchObject([{ text: "ab" }]);
    gateway.drop();
    gateway.logs.clear();
    gateway.publish("s", delta("new"));
    await pass(1000);
    expect(session.view).toMatchObject({ seq: 1, items: [{ text: "new" }] });
  });

  test("dispose leaves no connection and no timer", async () => {
    const { client } = await live();
    client.dispose();
    await pass();
    expect([gateway.peers.size, vi.getTimerCount()]).toEqual([0, 0]);
  });
});

test("many sessions share one socket and one backoff, and the last to leave closes it", async () => {
  const { client, app } = gateway.connect();
  const all = Array.from({ length: 50 }, (_, index) => record(client, `s${index}`));
  await pass();
  expect(gateway.url).toBe("ws://gateway.test/base/v1/ws");
  gateway.drop();
  gateway.publish("s7", delta("seven"));
  await pass(1000);
  expect([gateway.connections, app.asked]).toEqual([2, 2]);
  expect(all.map((seen) => seen.text).join("")).toBe("seven");
  for (const seen of all) seen.stop();
  expect(gateway.peers.size).toBe(0);
});

test("frames in flight for an ended subscription do not reach its successor", async () => {
  const { client } = gateway.connect();
  record(client, "keeps the socket open");
  const first = record(client);
  await pass();
  gateway.publish("s", delta("once"));
  first.stop();
  const second = record(client);
  await pass();
  expect([first.text, second.text]).toEqual(["", "once"]);
});

test("a subscription that is ended before its answer is retried", async () => {
  const { client } = gateway.connect();
  record(client, "keeps the socket open");
  await pass();
  gateway.silent = true;
  const seen = record(client);
  gateway.silent = false;
  gateway.broadcast({ type: "error", session: "s", code: "forbidden" });
  await pass(5000);
  expect(seen.phases).toEqual(["connecting", "auth-blocked", "connecting", "live"]);
});

describe("a session", () => {
  async function watched(options = {}) {
    const { client, app } = gateway.connect(options);
    const session = client.session("s");
    session.subscribe(() => {});
    await pass();
    return { client, app, session };
  }

  test("fetches the outcome of a job that ended unseen", async () => {
    const { session } = await watched();
    gateway.onRequest = (path) =>
      path.endsWith("/jobs/a%2Fb") && Response.json({ job: "a/b", status: "failed", pending: false });
    gateway.publish("s", { type: "background.updated", outcomes: [{ job: "a/b", pending: true }] });
    gateway.broadcast({ type: "synced", session: "s", seq: 9, cursor: "9", state: emptyState });
    await pass();
    expect(session.view.items).toMatchObject([{ kind: "job", pending: false, status: "failed" }]);
  });

  test("expands a stub, with a new token if the one in hand is refused", async () => {
    const { session, app } = await watched();
    const whole = { type: "tool.completed", call_id: "c", name: "read", success: true };
    gateway.publish("s", { ...whole, ref: "/v1/sessions/s/events/1", omitted: ["output"] });
    await pass();
    gateway.tokens = new Set([(app.token = "new")]);
    gateway.onRequest = () => Response.json({ ...whole, output: "all of it" });
    await session.expand(session.view.items[0]);
    expect(gateway.requests.at(-1).url).toBe("http://gateway.test/base/v1/sessions/s/events/1");
    expect(session.view.items[0]).toMatchObject({ output: "all of it" });
    expect(session.view.items[0].event.ref).toBeUndefined();
  });

  test("retries a message under one request_id across a reconnect, and keeps the order", async () => {
    const { session } = await watched();
    const tries = [];
    gateway.onCommand = (frame) => (tries.push(frame) === 1 ? gateway.drop() : { type: "ok" });
    gateway.onRequest = (_path, call) => (tries.push(JSON.parse(call.body)), refusal(503, "unavailable"));
    const sent = Promise.all([session.send("one"), session.send("two")]);
    await pass(5000);
    await sent;
    const last = tries.pop();
    expect(last.text).toBe("two");
    expect(tries.length).toBeGreaterThan(2);
    expect(new Set(tries.map((frame) => `${frame.text} ${frame.request_id}`)).size).toBe(1);
    expect(last.request_id).not.toBe(tries[0].request_id);
  });

  test("cancels the turn that it shows, over HTTP when the transport is SSE", async () => {
    const { session } = await watched({ transport: "sse" });
    gateway.publish("s", { type: "turn.started", turn_id: "t1" });
    await pass();
    gateway.onRequest = () => Response.json({});
    await session.cancel({ requestId: "r" });
    expect(gateway.requests.at(-1)).toMatchObject({
      url: "http://gateway.test/base/v1/sessions/s/commands",
      body: { type: "cancel", request_id: "r", turn_id: "t1" },
    });
  });

  test("reports the decision that stands when another viewer answered first", async () => {
    const { session } = await watched();
    expect(await session.approve("a", true)).toBe(true);
    gateway.onCommand = () => ({ type: "error", code: "already_resolved", approved: false });
    expect(await session.approve("a", true)).toBe(false);
  });

  test("rejects a refused command at once, and an unanswered one after a minute or on dispose", async () => {
    const { session, client } = await watched();
    gateway.onCommand = () => ({ type: "error", code: "forbidden", message: "needs the scope send" });
    await expect(session.send("hi")).rejects.toMatchObject({ code: "forbidden" });
    gateway.onCommand = () => undefined;
    setInterval(() => gateway.broadcast({ type: "heartbeat" }), 15_000);
    const unanswered = session.send("hi").catch((error) => error.code);
    await pass(75_000);
    expect(await unanswered).toBe("timeout");
    const abandoned = session.send("hi").catch((error) => error.code);
    client.dispose();
    expect(await abandoned).toBe("disposed");
  });
});

test("a session whose id is a number gets no other request's result", async () => {
  const page = Object.assign(new EventTarget(), { hidden: false });
  vi.stubGlobal("document", page);
  // A gateway of the first release refuses the frame that says whether the page is visible.
  gateway.onCommand = () => ({ type: "error", code: "bad_frame", message: "no such frame" });
  const { client } = gateway.connect();
  const sessions = ["1", "2", "3", "4", "5", "6", "7", "8", "9"].map((id) => record(client, id));
  await pass();
  page.dispatchEvent(new Event("visibilitychange"));
  await pass();
  for (const seen of sessions) {
    expect(seen.phases).toEqual(["connecting", "live"]);
    expect(seen.frames.map((frame) => frame.type)).toEqual(["subscribed", "synced"]);
  }
});
