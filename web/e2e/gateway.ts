import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { createProducer } from "../src/producer.ts";
import { reservePort } from "./ports.ts";

/** Runs the real binary until the test ends. `settings` are environment variables without LASTWORD_. */
export async function startGateway(settings = {}, flags = []) {
  const key = settings.API_KEYS ?? randomBytes(24).toString("hex");
  const folder = mkdtempSync(join(tmpdir(), "lastword-data-"));
  const all = { API_KEYS: key, JWT_SECRETS: randomBytes(24).toString("hex"), DATA_DIR: folder, ...settings };
  const env = Object.fromEntries(Object.entries(all).map(([name, value]) => [`LASTWORD_${name}`, value]));
  const port = await reservePort();
  let child, exited;

  const gateway = {
    key,
    port,
    url: `http://127.0.0.1:${port}`,
    stdout: "",
    log: "",
    async start() {
      gateway.log = "";
      child = spawn(
        process.env.LASTWORD_BINARY,
        ["serve", "--listen", `127.0.0.1:${gateway.port}`, ...flags],
        { env },
      );
      exited = once(child, "exit");
      child.stdout.on("data", (text) => (gateway.stdout += text));
      child.stderr.on("data", (text) => (gateway.log += text));
      await expect.poll(() => gateway.log).toMatch(/listening.*127\.0\.0\.1:\d+/);
    },
    async stop(signal = "SIGKILL") {
      child.kill(signal);
      await exited;
    },
    async call(path, body, method = body ? "POST" : "GET") {
      const headers = { Authorization: `Bearer ${key}` };
      const response = await fetch(gateway.url + path, { method, headers, body: JSON.stringify(body) });
      const text = await response.text();
      if (!response.ok) throw new Error(`${path}: ${text}`);
      return text && JSON.parse(text);
    },
    publish: (session, ...events) => gateway.call(`/v1/sessions/${session}/events`, events),
    mint: async (claims = {}) =>
      (await gateway.call("/v1/tokens", { sub: "ada", sessions: ["*"], ...claims })).token,
    producer: () => createProducer({ url: gateway.url, token: key }),
  };
  onTestFinished(async () => {
    await gateway.stop();
    rmSync(folder, { recursive: true });
  });
  await gateway.start();
  return gateway;
}

export async function startRedis() {
  const port = String(await reservePort());
  const redis = spawn("redis-server", ["--bind", "127.0.0.1", "--port", port, "--save", ""], {
    cwd: tmpdir(),
  });
  onTestFinished(() => void redis.kill());
  let log = "";
  redis.stdout.on("data", (text) => (log += text));
  await expect.poll(() => log).toContain("Ready to accept");
  return `redis://127.0.0.1:${port}`;
}

export async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections?.());
  return `http://127.0.0.1:${server.address().port}`;
}

/** A TCP relay to the gateway that can fail as networks do. It strips `prefix` as a reverse proxy would. */
export async function startRelay(gateway, prefix = "") {
  const pairs = new Set();
  const relay = {
    url: "",
    down: false,
    /** Requests reach the gateway, but its responses are lost, except those to CORS preflights. */
    dropResponses: false,
    paths: [],
    /** The connections that are open now carry nothing more, and neither end is told. */
    blackhole() {
      for (const pair of pairs) pair.blackholed = true;
    },
    cut() {
      for (const pair of pairs) pair.destroy();
    },
  };
  function strip(bytes) {
    const text = bytes.toString("latin1").replace(/^(GET|POST|PUT|DELETE) (\S+)/, (_line, method, path) => {
      relay.paths.push(path);
      return `${method} ${path.slice(prefix.length)}`;
    });
    return Buffer.from(text, "latin1");
  }
  const server = createServer((downstream) => {
    if (relay.down) return downstream.destroy();
    const upstream = connect(gateway.port, "127.0.0.1");
    const pair = { blackholed: false, destroy: () => [downstream.destroy(), upstream.destroy()] };
    pairs.add(pair);
    downstream.on("data", (bytes) => pair.blackholed || upstream.write(strip(bytes)));
    upstream.on("data", (bytes) => {
      const lost = relay.dropResponses && !bytes.includes("Access-Control-Allow-Methods");
      if (!pair.blackholed && !lost) downstream.write(bytes);
    });
    for (const end of [downstream, upstream])
      end.on("error", () => {}).on("close", () => pair.blackholed || pair.destroy());
  });
  onTestFinished(relay.cut);
  relay.url = (await listen(server)) + prefix;
  return relay;
}

export const delta = (text, fields = {}) => ({ type: "assistant.delta", text, ...fields });

/** Streams numbered words until stopped, so that a lost or doubled delta shows in the text. */
export function streamWords(gateway, session) {
  const writer = gateway.producer().writer(session);
  let text = "";
  const timer = setInterval(() => {
    const word = `${text.length} `;
    text += word;
    void writer.publish(delta(word));
  }, 5);
  onTestFinished(() => clearInterval(timer));
  return async function stop() {
    clearInterval(timer);
    await writer.close();
    return text;
  };
}
