import { createHmac } from "node:crypto";
import { describe, expect, test, vi } from "vitest";
import { createProducer, verifyDispatch } from "../src/producer.ts";
import { delta, pass, refusal, fakeTheClock } from "./fakes.ts";

fakeTheClock();

function producerWith(answer = (_call, _count) => undefined) {
  const calls = [];
  const fetch = async (url, { method, headers, body }) => {
    const call = { route: `${method} ${url.pathname.split("/").at(-1)}`, headers, body };
    return (await answer(call, calls.push(call))) ?? Response.json({ fence: 7 });
  };
  const batches = () =>
    calls.map(({ headers, body }) => [headers["Lastword-Offset"], body.split("\n").length - 1]);
  return { calls, batches, producer: createProducer({ url: "http://gateway.test", token: "key", fetch }) };
}

test("events queued behind a request share the next one", async () => {
  const { producer, batches } = producerWith(() => new Promise((done) => setTimeout(done, 10)));
  const writer = producer.writer("s", { offset: 5 });
  for (let count = 0; count < 4; count++) {
    void writer.publish(delta("x"));
    await pass(1);
  }
  await pass(20);
  await writer.close();
  expect(batches()).toEqual([
    ["5", 1],
    ["6", 3],
  ]);
  expect(writer.offset).toBe(9);
  expect(() => writer.publish(delta("late"))).toThrow("closed");
});

test("an outage, a broken link and a hang are retried with the same request", async () => {
  const faults = [
    () => refusal(503, "unavailable"),
    () => Promise.reject(new TypeError("reset")),
    () => new Promise(() => {}),
  ];
  const { producer, calls } = producerWith(() => faults.shift()?.());
  const stored = producer.writer("s").publish(delta("x"));
  await pass(35_000);
  await stored;
  expect(calls).toEqual(Array(4).fill(calls[0]));
});

test("a gateway that stays down fails the writer", async () => {
  const writer = producerWith(() => new Response("", { status: 502 })).producer.writer("s");
  void writer.publish(delta("x"));
  await pass(125_000);
  await expect(writer.flush()).rejects.toMatchObject({ code: "unavailable" });
});

test("a bad event stops the writer there, and those before it are stored", async () => {
  const { producer, calls } = producerWith(() => refusal(400, "bad_event", { accepted: 1, line: 2 }));
  const writer = producer.writer("s");
  const results = await Promise.allSettled([delta("a"), {}, delta("b")].map(writer.publish));
  expect(results.map((result) => result.reason?.code)).toEqual([undefined, "bad_event", "bad_event"]);
  await expect(writer.publish(delta("c"))).rejects.toMatchObject({ code: "bad_event" });
  expect([calls.length, writer.offset, writer.signal.aborted]).toEqual([1, 1, true]);
});

test("events that an earlier try stored count as stored when a later one is refused", async () => {
  const { producer } = producerWith(() => refusal(400, "bad_event", { accepted: 1, duplicates: 1, line: 3 }));
  const writer = producer.writer("s");
  const results = await Promise.allSettled([delta("a"), delta("b"), {}].map(writer.publish));
  expect(results.map((result) => result.reason?.code)).toEqual([undefined, undefined, "bad_event"]);
  expect(writer.offset).toBe(2);
});

test("a lease is renewed while the agent is silent, fences each write, and is released last", async () => {
  const { producer, calls } = producerWith();
  const writer = await producer.lease("s", { owner: "me", ttlMs: 3000 });
  await pass(2000);
  void writer.publish(delta("x"));
  await writer.close();
  await pass(10_000);
  expect(calls.map((call) => call.route)).toEqual([
    "POST lease",
    "PUT lease",
    "PUT lease",
    "POST events",
    "DELETE lease",
  ]);
  expect(calls.slice(1).map((call) => call.headers["Lastword-Fence"])).toEqual(["7", "7", "7", "7"]);
});

test("a writer outlives a failed renewal, and aborts when it is fenced", async () => {
  const { producer } = producerWith((_call, count) =>
    count === 1 ? refusal(503, "unavailable") : refusal(409, "fenced"),
  );
  const writer = producer.writer("s", { fence: 7 });
  await pass(5000);
  expect(writer.signal.aborted).toBe(false);
  await pass(5000);
  expect([writer.signal.reason.code, vi.getTimerCount()]).toEqual(["fenced", 0]);
});

describe("verifyDispatch", () => {
  const key = Buffer.from("a secret of thirty-two bytes, ok");
  const secret = `whsec_${key.toString("base64")}`;
  const body = '{"kind":"message","session":"é"}';

  function signed(age = 0) {
    const timestamp = Math.floor(Date.now() / 1000) - age;
    const signature = createHmac("sha256", key).update(`id.${timestamp}.${body}`).digest("base64");
    return {
      "webhook-id": "id",
      "webhook-timestamp": `${timestamp}`,
      "webhook-signature": `v1,%% v1,${signature}`,
    };
  }

  test("accepts either kind of headers and body, under any of the secrets", async () => {
    expect(await verifyDispatch(body, signed(), secret)).toEqual(JSON.parse(body));
    expect(await verifyDispatch(body, signed(), key.toString())).toEqual(JSON.parse(body));
    expect(await verifyDispatch(Buffer.from(body), new Headers(signed()), ["whsec_b2xk", secret])).toEqual(
      JSON.parse(body),
    );
  });

  test.each([
    ["another body", () => [`${body} `, signed(), secret], "matches no secret"],
    ["another secret", () => [body, signed(), "whsec_b2xk"], "matches no secret"],
    ["an old request", () => [body, signed(301), secret], "five minutes"],
    ["no headers", () => [body, {}, secret], "no webhook-timestamp"],
    ["an empty secret", () => [body, signed(), ""], "base64"],
  ])("refuses %s", (_name, input, message) => expect(verifyDispatch(...input())).rejects.toThrow(message));
});
