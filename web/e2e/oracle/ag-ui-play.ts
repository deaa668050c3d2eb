// Takes each step twice: on a device through the gateway, and on the reference.
import { ok } from "node:assert";
import { refusalOf } from "./ag-ui-app.ts";
import { openCalls } from "./ag-ui-reference.ts";
import { same, World } from "./ag-ui-world.ts";
import { pushTargets } from "./serve.ts";

const isUser = ({ role }) => role === "user";
const plainText = { kind: "text", style: "events" };

/** The steps. One that cannot apply does nothing, and tells nothing. */
class Player {
  world;
  #tell;
  #count;
  #numbers = 0;
  /** Kills and restarts a node. */
  crash;

  constructor(world, tell, count) {
    this.world = world;
    this.#tell = tell;
    this.#count = count;
  }

  get reference() {
    return this.world.reference;
  }

  /** A page opens with an older chat, and sends a message. It must be the first step. */
  async fork(step, device) {
    if (this.#numbers > 0) return;
    this.#note("fork", device, "opens an older chat");
    const initialMessages = [...this.#oldExchange(), ...this.#oldExchange()];
    this.world.open(device, { initialMessages });
    this.reference.change(initialMessages);
    await this.#send({ ...step, reply: plainText }, device);
  }

  /** An offline device sends before its network is back, and a reloaded one before it has loaded. */
  async send(step, device) {
    if (device.link.state === "up" && step.choice === 0) {
      this.#note("send before loading", device, "reloads, and does not wait");
      this.world.open(device);
    }
    await this.#send(step, device);
  }

  async edit(step, device) {
    const target = await this.#pickMessage(step, device);
    if (!target) return;
    const edited = { ...this.#userMessage(), ...(step.choice % 2 && { id: target }) };
    this.#note("edit", device, `edits ${target} to ${edited.id}`);
    await this.#ask(step, device, (messages) => [...upTo(messages, target), edited]);
  }

  async regenerate(step, device) {
    const target = await this.#pickMessage(step, device);
    if (!target) return;
    // With no answer to take off, this is a plain run, which the stock client refuses while an interrupt is open.
    if (device.agent.messages.at(-1).id === target && this.reference.agent.pendingInterrupts.length > 0)
      return;
    this.#note("regenerate", device, `regenerates the answer to ${target}`);
    await this.#ask(step, device, (messages) => upTo(messages, target, 1));
  }

  async rewind(step, device) {
    const target = await this.#pickMessage(step, device);
    if (!target) return;
    this.#note("rewind", device, `rewinds to just ${step.choice % 2 ? "after" : "before"} ${target}`);
    await this.#save(device, (messages) => upTo(messages, target, step.choice % 2));
  }

  async remove(step, device) {
    const target = await this.#pickMessage(step, device);
    if (!target) return;
    this.#note("remove", device, `removes the exchange of ${target}`);
    await this.#save(device, (messages) => {
      const before = upTo(messages, target);
      const next = messages.findIndex((message, index) => index > before.length && isUser(message));
      return next < 0 ? before : [...before, ...messages.slice(next)];
    });
  }

  async import(_step, device) {
    await this.#reconnect(device);
    const exchange = this.#oldExchange();
    this.#note("import", device, `adds the exchange of ${exchange[0].id}`);
    await this.#save(device, (messages) => [...messages, ...exchange]);
  }

  /** Looks at another version, which every device must follow, and comes back. */
  async browse({ index }, device) {
    await this.#reconnect(device);
    const { agent } = device;
    const choices = [...agent.thread.entries.values()].filter(({ versions }) => versions.length > 1);
    const { version, versions } = choices[index % choices.length] ?? {};
    if (!version) return;
    const other = versions.filter((each) => each !== version).at(index % (versions.length - 1));
    this.#note("browse", device, `selects ${other}, and then ${version} again`);
    this.reference.failed &&= undefined;
    await this.world.succeeds("selecting", agent.selectVersion(other));
    // A page that went deaf in an empty thread has no entries until it has caught up.
    const headOf = ({ thread }) => [...thread.entries.values()].at(-1)?.version;
    ok(![...agent.thread.entries.values()].some((entry) => entry.version === version), "the version stayed");
    for (const each of this.world.online) {
      await this.world.until(
        `device ${each.name} kept its version`,
        () => headOf(each.agent),
        () => headOf(agent),
      );
    }
    await this.world.succeeds("selecting", agent.selectVersion(version));
  }

  async reload(_step, device) {
    this.#note("reload", device, "reloads");
    device.link.cut();
    this.world.open(device);
  }

  async offline(_step, device) {
    if (this.world.online.length < 2) return;
    this.#note("offline", device, "goes offline");
    device.link.cut("down");
  }

  async deaf(_step, device) {
    if (this.world.online.length < 2 || device.link.state !== "up") return;
    this.#note("deaf", device, "stops hearing the gateway, and does not know");
    await this.world.succeeds("catching up", device.agent.connectAgent());
    device.link.state = "deaf";
  }

  /** Answers what the last answer waits for: an interrupt, or a call that the user gives the result of. */
  async respond(step, device) {
    await this.#reconnect(device);
    const [interrupt] = this.reference.agent.pendingInterrupts;
    const [call] = openCalls(this.reference.messages);
    if (interrupt) {
      const answer = ["approves", "approves", "approves", "approves", "denies", "cancels"][step.choice];
      const status = answer === "cancels" ? "cancelled" : "resolved";
      const payload = answer === "cancels" ? {} : { payload: { approved: answer === "approves" } };
      this.#note(answer, device, `${answer} ${interrupt.id}`);
      await this.#ask(step, device, undefined, [{ interruptId: interrupt.id, status, ...payload }]);
    } else if (call) {
      this.#note("result", device, `gives ${call.id} its result`);
      device.agent.addMessage({
        id: `picked ${call.id}`,
        role: "tool",
        toolCallId: call.id,
        content: "this",
      });
      this.reference.addResult(call.id, "this");
      await this.#ask(step, device);
    }
  }

  async #send(step, device) {
    const message = this.#userMessage();
    const { state } = device.link;
    this.#note({ up: "send", down: "send offline", deaf: "send deaf" }[state], device, `sends ${message.id}`);
    await this.#ask(step, device, (messages) => [...messages, message]);
  }

  /** Makes a request, takes its run to an end, and lets the frontend tools run. */
  async #ask(step, device, change, resume) {
    const { world, reference } = this;
    const { agent, link } = device;
    const reply = this.#plan(step.reply);
    const meanwhile = reply.fault === "hold" && step.meanwhile;
    // A device that does not know that it is stale sends the state that it has.
    const state = link.state === "deaf" ? agent.state : undefined;
    const end = await reference.start(reply, { messages: change?.(reference.messages), resume, state });
    const followUp = { ...plainText, ...step.followUp };
    const expectFollowUp = async () => {
      if (reference.runFrontendTools())
        await (
          await reference.start(this.#plan(followUp, "frontend tool"))
        )();
    };
    if (!meanwhile) await end();
    const { refused } = reference;
    if (!meanwhile) await expectFollowUp();

    if (change) agent.setMessages(change(agent.messages));
    const run = agent.runAgent({ resume });
    run.catch(() => {});
    if (link.state === "down") link.cut();
    link.onResponse = () => link.state === "deaf" && link.cut();
    if (meanwhile) {
      await world.until("the route was not called", () => world.held !== undefined && link.state === "up");
      await world.allShow({ running: true });
      await this.#interlude(meanwhile, device, end, expectFollowUp);
    }
    const error = await world.outcome("the run", run);
    link.onResponse = () => {};
    this.#checkRefusal(reply, error);
    if (!meanwhile && refused) {
      ok(agent.thread.error, "a refusal must be shown");
      agent.discardUnsent();
    }
  }

  async #interlude({ action, device: index, reply }, asker, end, expectFollowUp) {
    const { world, reference } = this;
    const device = world.online[index % world.online.length];
    const { response, rest } = world.held;
    const release = async () => {
      await end(true);
      await expectFollowUp();
      response.end(rest);
    };
    world.held = undefined;
    this.#note(`${action} while busy`, device, `meanwhile: ${action}`);
    if (action === "stop") {
      await end(false);
      await world.succeeds("the stop", device.agent.stop());
      await world.until("the route was left running", () => response.destroyed);
      return;
    }
    if (action === "crash" && world.pushesTo) {
      this.#count("answer outlives its node");
      await this.crash(asker.node);
      return release();
    }
    if (action === "crash") {
      await end(false);
      reference.failed = true;
      return this.crash(asker.node);
    }
    if (action === "reload" || action === "cut") {
      if (action === "reload") world.open(device);
      else device.link.cut();
      await world.shows(device, { running: true });
      return release();
    }

    const { agent } = device;
    const message = this.#userMessage();
    const target = action === "edit" && agent.messages.findLast(isUser)?.id;
    const change = (messages) => [...(target ? upTo(messages, target) : messages), message];
    const { state } = agent;
    const onBusy = { reject: "reject", interrupt: "interrupt", edit: "interrupt" }[action];
    const isAnswered = action !== "withdraw" && action !== "reject";
    const planned = isAnswered && this.#plan(reply);
    agent.setMessages(change(agent.messages));
    const run = agent.runAgent({ onBusy });
    run.catch(() => {});
    if (!onBusy) await world.allShow({ running: true, queue: [message.id] });
    if (action === "withdraw") await world.succeeds("withdrawing", asker.agent.withdraw(message.id));
    let refused = action === "reject";
    if (isAnswered) {
      await end(!onBusy);
      await (
        await reference.start(planned, { messages: change(reference.messages), state })
      )();
      // A refused message passes no call by, so the frontend tools of the answer before it still run.
      ({ refused } = reference);
      await expectFollowUp();
      if (!onBusy) response.end(rest);
    }
    const error = await world.outcome("the second run", run);
    if (action === "reject") same(error?.code, "turn_in_progress", "the message must be rejected");
    else this.#checkRefusal(planned, error);
    if (refused) {
      const kept = agent.messages.at(-1)?.id === message.id && agent.thread.hasUnsent;
      ok(kept || target, "a refused message must stay on its page");
      agent.discardUnsent();
    }
    if (!isAnswered) await release();
  }

  #checkRefusal({ fault, number }, error) {
    const wanted = typeof fault === "number" ? { status: fault, body: refusalOf(number) } : undefined;
    if (error && !(wanted && error.status)) throw error;
    same(
      error && { status: error.status, body: error.body },
      wanted,
      "the run must throw the route's refusal",
    );
  }

  async #save({ agent }, change) {
    this.reference.change(change(this.reference.messages));
    agent.setMessages(change(agent.messages));
    await this.world.succeeds("saving", agent.saveMessages());
  }

  /** Picks one of the user's messages that a device shows. */
  async #pickMessage({ index }, device) {
    await this.#reconnect(device);
    const choices = device.agent.messages.filter(isUser);
    return choices[index % choices.length]?.id;
  }

  /** A deaf device that has found out by itself has its link back, but may still lack what it missed. */
  async #reconnect(device) {
    if (device.link.state === "up" && !device.behind) return;
    this.#note("online", device, "is back");
    if (device.link.state !== "up") device.link.cut();
    await this.world.succeeds("catching up", device.agent.connectAgent());
    await this.world.shows(device);
  }

  #plan(planned, cause) {
    const reply = { ...planned, number: ++this.#numbers };
    const { number, kind, style, fault, at } = reply;
    this.world.route.planned.push(reply);
    this.#tell(`  reply ${number}: ${kind} as ${style}${fault ? `, with ${fault} at ${at}` : ""}`);
    for (const name of [cause, style, fault && `route ${fault}`]) if (name) this.#count(name);
    return reply;
  }

  #userMessage() {
    const number = ++this.#numbers;
    return { id: `u${number}`, role: "user", content: `Question ${number}` };
  }

  #oldExchange() {
    return [this.#userMessage(), { id: `old${this.#numbers}`, role: "assistant", content: "An old answer." }];
  }

  #note(kind, { name }, what) {
    this.#count(kind);
    this.#tell(`${name} ${what}`);
  }
}

const upTo = (messages, id, more = 0) =>
  messages.slice(0, messages.findIndex((each) => each.id === id) + more);

/** Plays a conversation. `count` is called with the kind of each thing that happens in it. */
export async function play(cluster, steps, tell, count) {
  const world = new World(cluster, pushTargets(steps, cluster));
  if (world.pushesTo) tell("the route is durable");
  const player = new Player(world, tell, count);
  try {
    await cluster.crashes.during(() => world.allShow());
    for (const step of steps) {
      const device = world.devices[step.device];
      await cluster.crashes.during(async (crash) => {
        player.crash = crash;
        // Another conversation's crash does this to a page, between any two steps.
        if (step.socketBreaks) device.link.cut(device.link.state);
        await player[step.action](step, device);
        await world.check();
      });
    }
  } catch (error) {
    const page = await cluster.nodes[0].call(`/v1/sessions/${world.id}/messages?limit=1`).catch(() => ({}));
    tell(`(the latest turn is ${JSON.stringify(page.turn)})`);
    throw error;
  } finally {
    world.close();
  }
}
