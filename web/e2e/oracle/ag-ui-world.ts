// One AG-UI thread through the gateway: its three devices, its route, and the checks that follow each step.
import { deepStrictEqual } from "node:assert";
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { LastwordAgent } from "../../src/ag-ui.ts";
import { refusalOf, Route, sse } from "./ag-ui-app.ts";
import { comparable, initialState, openCalls, Reference } from "./ag-ui-reference.ts";
import { Link } from "./link.ts";
import { worlds } from "./serve.ts";

const patienceMs = Number(process.env.ORACLE_PATIENCE_MS ?? 45_000);
const timing = { reconnectMs: 50, reconnectMaxMs: 1_000 };

export class World {
  id = randomUUID();
  reference = new Reference();
  route = new Route();
  /** The response that the route is holding, with the events that it has yet to send. */
  held;
  devices;
  /** The URLs of the nodes, if the route is durable. */
  pushesTo;
  #cluster;
  #wake = () => {};
  #problem;
  #frontendRuns = [];
  #requestsChecked = 0;

  constructor(cluster, pushesTo) {
    this.pushesTo = pushesTo;
    this.#cluster = cluster;
    worlds.set(this.id, this);
    // The third device has a short page, so it often sends from a part of the conversation.
    this.devices = [50, 50, 3].map((pageSize, index) => {
      const node = cluster.nodes[index % cluster.nodes.length];
      return { name: "ABC"[index], node, pageSize, link: new Link() };
    });
    for (const device of this.devices) this.open(device);
  }

  get online() {
    return this.devices.filter(({ link }) => link.state === "up");
  }

  /** Loads the page on a device, in place of the one that it had. */
  open(device, config = {}) {
    device.leave?.();
    const { node, pageSize, link } = device;
    const handler = async (_args, { id }) => {
      this.#frontendRuns.push(id);
      // The second call of an answer is slow, so that the other pages go for it too.
      if (id.startsWith("d")) await new Promise((resume) => setTimeout(resume, 1_000));
      return `here, for ${id}`;
    };
    const agent = new LastwordAgent({
      url: node.url,
      getToken: () => this.#cluster.token,
      threadId: this.id,
      initialState,
      pageSize,
      timing,
      fetch: link?.fetch,
      WebSocket: link?.WebSocket,
      frontendTools: [{ name: "locate", description: "Finds the user.", parameters: {}, handler }],
      ...config,
    });
    const unfollow = agent.follow(() => {
      // A socket that stays silent for long, or whose node is killed, is replaced, and the new one works.
      if (link?.state === "deaf" && agent.thread.connection !== "live") {
        link.state = "up";
        device.behind = true;
      }
      this.#wake();
    });
    device.agent = agent;
    device.leave = () => {
      unfollow();
      agent.abortRun();
    };
    return device;
  }

  close() {
    for (const device of this.devices) device.leave();
    this.held?.response.destroy();
    worlds.delete(this.id);
  }

  respond(input, response) {
    try {
      const { reply, sent, events } = this.route.respond(input);
      if (typeof reply.fault === "number")
        return void response.writeHead(reply.fault).end(refusalOf(reply.number));
      response.writeHead(200, { "Content-Type": "text/event-stream" }).flushHeaders();
      response.write(sse(sent));
      if (reply.fault === "hold") this.held = { response, rest: sse(events.slice(sent.length)) };
      else if (reply.fault === "break" && reply.at % 2) response.socket.end();
      else response.end();
    } catch (error) {
      this.#problem = error;
      response.destroy();
    } finally {
      this.#wake();
    }
  }

  /** Waits until `got()` equals `wanted()`, and throws the difference if it never does. */
  async until(what, got, wanted = () => true) {
    const deadline = performance.now() + patienceMs;
    while (!isDeepStrictEqual(got(), wanted())) {
      if (this.#problem) throw this.#problem;
      if (performance.now() > deadline) return same(got(), wanted(), what);
      const woken = Promise.withResolvers();
      const timer = setTimeout((this.#wake = woken.resolve), 250);
      await woken.promise;
      clearTimeout(timer);
      await new Promise(setImmediate);
    }
  }

  /** Waits for a promise, and returns its error if it has one. */
  async outcome(what, promise) {
    let result;
    void promise.then(
      () => ((result = {}), this.#wake()),
      (error) => ((result = { error }), this.#wake()),
    );
    await this.until(`${what} never ends`, () => result !== undefined);
    return result.error;
  }

  async succeeds(what, promise) {
    const error = await this.outcome(what, promise);
    if (error)
      throw new Error(`${what} failed: ${error.code} ${error.body ?? error.message}`, { cause: error });
  }

  /** Waits until a device shows the end of the reference's thread, as far back as it has loaded. */
  async shows(device, { running = false, queue = [] } = {}) {
    const { name, agent } = device;
    const { messages, state, pendingInterrupts } = this.reference.agent;
    const all = comparable(messages);
    const got = () => ({
      messages: comparable(agent.messages),
      state: agent.state,
      interrupts: agent.pendingInterrupts,
      running: agent.isRunning,
      loading: agent.thread.loading,
      queue: agent.thread.queue.map(({ id }) => id),
      connection: agent.thread.connection,
    });
    const wanted = () => ({
      messages: agent.thread.hasEarlier ? all.slice(-Math.max(comparable(agent.messages).length, 1)) : all,
      state,
      interrupts: running ? [] : pendingInterrupts,
      running,
      loading: false,
      queue,
      connection: "live",
    });
    await this.until(`device ${name} differs from the stock agent`, got, wanted);
    device.behind = false;
  }

  async allShow(expected) {
    for (const device of this.online) await this.shows(device, expected);
  }

  /** The checks for a quiet moment. */
  async check() {
    const { reference, route } = this;
    await this.until(
      "the route lacks a request",
      () => route.given.length,
      () => reference.route.given.length,
    );
    await this.allShow();
    const fresh = this.open({ name: "fresh", node: this.devices[route.given.length % 2].node, pageSize: 8 });
    try {
      await this.succeeds("opening the thread", fresh.agent.connectAgent());
      while (fresh.agent.thread.hasEarlier) await this.succeeds("paging", fresh.agent.loadEarlier());
      await this.shows(fresh);
      // The comparison above ignores some ids and words. Between devices those must agree too.
      for (const { name, agent } of this.online) {
        const end = () => fresh.agent.messages.slice(fresh.agent.messages.length - agent.messages.length);
        await this.until(`device ${name} differs from a fresh one`, () => agent.messages, end);
      }
      for (const { name, agent } of reference.failed === undefined ? [] : [...this.online, fresh]) {
        const showsError = () => agent.thread.error !== undefined;
        await this.until(`device ${name} is wrong about the error`, showsError, () => reference.failed);
      }
    } finally {
      fresh.leave();
    }

    for (; this.#requestsChecked < route.given.length; this.#requestsChecked++) {
      const [got, wanted] = [route, reference.route].map(({ given }) => given[this.#requestsChecked]);
      const plain = (input) => ({ ...input, messages: comparable(input.messages) });
      same(plain(got), plain(wanted), "the route was given another conversation");
      const isResumed = ({ id }) => got.resume?.some(({ interruptId }) => interruptId.endsWith(` for ${id}`));
      same(
        openCalls(got.messages).filter((call) => !isResumed(call)),
        [],
        "the route got a call with no result",
      );
    }
    same(route.ran, [...new Set(reference.route.ran)], "each approved tool must run once");
    same(this.#frontendRuns, reference.frontendRuns, "each frontend tool must run once");
    if (this.#problem) throw this.#problem;
  }
}

export function same(got, wanted, what) {
  try {
    deepStrictEqual(got, wanted);
  } catch (error) {
    throw new Error(`${what}\n${error.message}`, { cause: error });
  }
}
