// What a thread must show: a stock HttpAgent that calls the route with no gateway. The only rules added to it
// are those of docs/conversations.md for a request that is refused, and for a call that can no longer finish.
import { HttpAgent } from "@ag-ui/client";
import { Route, sse } from "./ag-ui-app.ts";

export const initialState = { runs: [] };
const callsOf = (messages) => messages.flatMap(({ toolCalls }) => toolCalls ?? []);
const isEmpty = ({ role, content, toolCalls }) => role === "assistant" && !content && !toolCalls?.length;

export function openCalls(messages) {
  return callsOf(messages).filter(({ id }) => !messages.some(({ toolCallId }) => toolCallId === id));
}

/** Leaves out what no rule fixes: empty messages, the ids of results, and the wording of a closed call. */
export function comparable(messages) {
  const plain = messages
    .filter((message) => !isEmpty(message))
    .map(({ id, ...rest }) => {
      if (rest.role !== "tool") return { id, ...rest };
      return { ...rest, content: /may have run|was not run/.exec(rest.content)?.[0] ?? rest.content };
    });
  return JSON.parse(JSON.stringify(plain));
}

function parses(json) {
  try {
    return Boolean(JSON.parse(json));
  } catch {
    return false;
  }
}

export class Reference {
  route = new Route();
  /** The calls that a frontend tool has been run for. */
  frontendRuns = [];
  refused = false;
  /** Whether the latest request was refused or failed. It is undefined once the messages have changed since. */
  failed = false;
  agent = new HttpAgent({ url: "unused", threadId: "reference", initialState });

  get messages() {
    return this.agent.messages;
  }

  /** Changes the messages as a user does. A user's message passes by the calls before it. */
  change(messages) {
    const last = this.messages.at(-1);
    const asked = this.agent.pendingInterrupts.map(({ toolCallId }) => toolCallId);
    this.agent.setMessages(messages);
    this.failed &&= undefined;
    const passed = this.messages.slice(0, this.messages.findLastIndex(({ role }) => role === "user") + 1);
    this.#close(openCalls(passed), ({ id }) => !asked.includes(id));
    if (this.messages.at(-1)?.id !== last?.id) this.agent.pendingInterrupts = [];
  }

  addResult(toolCallId, content) {
    const messages = [...this.messages];
    let place = messages.findIndex((message) => callsOf([message]).some(({ id }) => id === toolCallId)) + 1;
    while (messages[place]?.role === "tool") place++;
    this.agent.setMessages(
      messages.toSpliced(place, 0, { id: `for ${toolCallId}`, role: "tool", toolCallId, content }),
    );
  }

  /**
   * Makes a request, and reads as much as the route sends at first. It returns a function that ends the run:
   * with the rest of a held response, or cut off where it is.
   */
  async start(reply, { messages, resume, state } = {}) {
    const before = this.agent.clone();
    if (messages) this.change(messages);
    if (!resume) this.agent.pendingInterrupts = [];
    if (state) this.agent.setState(state);
    const asking = this.agent.clone();
    this.route.planned.push(reply);
    let response;
    const first = (input) => (response = this.route.respond(input)).sent;
    await this.#read(typeof reply.fault === "number" ? (input) => (first(input), []) : first, resume);

    return async (goesOn) => {
      const resumes = reply.fault === "hold" && goesOn;
      // A response that stops between two runs looks like a whole one with a single run.
      const stopsAtRunEnd = reply.fault === "break" && response.sent.at(-1)?.type === "RUN_FINISHED";
      const whole = !reply.fault || resumes || stopsAtRunEnd;
      if (resumes) {
        this.agent = asking;
        await this.#read(() => response.events, resume);
      }
      const saidNothing = () => comparable(this.messages).length === comparable(asking.messages).length;
      this.failed = !whole && reply.fault !== "hold";
      this.refused = resume
        ? reply.fault === 402 || (reply.fault === "error" && saidNothing())
        : typeof reply.fault === "number";
      if (this.refused) {
        before.state = this.agent.state;
        this.agent = before;
      } else if (!whole) {
        const [decision] = resume ?? [];
        const denied = ({ id }) =>
          decision?.interruptId.endsWith(` for ${id}`) && !decision.payload?.approved;
        this.#close(openCalls(this.messages), (call) => parses(call.function.arguments) && !denied(call));
        this.agent.pendingInterrupts = [];
      }
    };
  }

  /** Runs the open calls of the frontend tool, and says whether there were any. */
  runFrontendTools() {
    const calls = openCalls(this.messages).filter((call) => call.function.name === "locate");
    for (const { id } of calls) this.addResult(id, `here, for ${id}`);
    this.frontendRuns.push(...calls.map(({ id }) => id));
    return calls.length > 0;
  }

  async #read(respond, resume) {
    this.agent.fetch = async (_url, { body }) => new Response(sse(respond(JSON.parse(body))));
    await this.agent.runAgent({ resume });
  }

  #close(calls, mayHaveRun) {
    for (const call of calls) this.addResult(call.id, mayHaveRun(call) ? "may have run" : "was not run");
    for (const call of callsOf(this.messages)) {
      if (!parses(call.function.arguments)) call.function.arguments = "{}";
    }
  }
}
