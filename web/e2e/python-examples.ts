// Runs an example that is written in Python, with a model that the test controls.
import { spawn } from "node:child_process";
import { cpSync } from "node:fs";
import { createServer } from "node:http";
import { join, resolve } from "node:path";
import { json } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { listen, startGateway } from "./gateway.ts";
import { openShell, ownGateway } from "./manual.ts";
import { reservePort } from "./ports.ts";

/** The programs of the virtual environment that scripts/test-web fills. */
const pythonBin = join(process.env.LASTWORD_VENV ?? resolve("../.tools/python3-packages"), "bin");

const toolInputs = { weather: '{"city":"Zürich"}', deploy: '{"target":"staging"}' };

/**
 * An OpenAI-compatible provider whose answer depends only on the conversation. It calls the tool that the user's
 * message starts with, and otherwise counts the messages. After `hold`, its next text pauses after a word.
 */
async function startModel() {
  let held;
  const model = {
    /** The messages of each request. */
    given: [],
    hold: () => (held = { ...Promise.withResolvers(), aborted: false }),
  };
  const server = createServer(async (request, response) => {
    const { messages } = await json(request);
    model.given.push(messages);
    const { role, content } = messages.at(-1);
    const said = typeof content === "string" ? content : content[0].text;
    if (said === "fail") return void response.writeHead(400).end('{"error":{"message":"No such model."}}');
    const id = `${messages.length}-${model.given.length}`;
    const write = (delta, reason = null) => {
      const choices = [{ index: 0, delta, finish_reason: reason }];
      const chunk = {
        id: `chatcmpl-${id}`,
        object: "chat.completion.chunk",
        created: 1,
        model: "mock",
        choices,
      };
      response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    };
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    write({ role: "assistant", content: "" });
    const name = role === "user" && Object.keys(toolInputs).find((tool) => said.startsWith(tool));
    if (name) {
      const call = (fields) => write({ tool_calls: [{ index: 0, ...fields }] });
      call({ id: `call_${id}`, type: "function", function: { name, arguments: "" } });
      for (const piece of toolInputs[name].split(/(?<=:)/)) call({ function: { arguments: piece } });
    } else {
      write({ content: "Message " });
      const pause = held;
      held = undefined;
      if (pause) response.on("close", () => (pause.aborted = !response.writableEnded));
      await pause?.promise;
      for (const words of [`${messages.length} `, `was: ${said} 😀`]) write({ content: words });
    }
    write({}, name ? "tool_calls" : "stop");
    response.end("data: [DONE]\n\n");
  });
  const env = {
    OPENAI_BASE_URL: await listen(server),
    OPENAI_API_KEY: "mock",
    LANGSMITH_TRACING: "false",
    PYTHONPATH: resolve("../python/src"),
    // Compiling the frameworks takes longer than the tests do.
    PYTHONPYCACHEPREFIX: join(pythonBin, "../pycache"),
  };
  return Object.assign(model, { env });
}

/** The example on its own settings file. `route` is its URL for a client that has no gateway. */
export async function startPythonExample(name, path, modelName) {
  const [cwd, model, port] = [resolve("../examples", name), await startModel(), await reservePort()];
  const route = `http://127.0.0.1:${port}${path}`;
  const gateway = await startGateway({ CONFIG: join(cwd, "lastword.yaml"), AGENT_URL: route });
  const app = spawn(join(pythonBin, "uvicorn"), ["app:app", "--port", String(port), "--no-access-log"], {
    cwd,
    env: { ...model.env, MODEL: modelName, LASTWORD_URL: gateway.url },
  });
  onTestFinished(({ task }) => {
    app.kill("SIGKILL");
    if (task.result.state === "fail") console.log(printed);
  });
  let printed = "";
  for (const stream of [app.stdout, app.stderr]) stream.on("data", (text) => (printed += text));
  await expect.poll(() => printed, { timeout: 120_000 }).toContain("Uvicorn running");
  return { model, gateway, route, deployments: () => printed.match(/^deployed to/gm)?.length ?? 0 };
}

/** Runs a README's commands in a copy of its folder. Returns the gateway's URL, and a token made as it says. */
export async function followReadme(home, name, commands, path, settings = {}) {
  const [model, own, port] = [await startModel(), await ownGateway(), await reservePort()];
  const folder = `lastword/examples/${name}`;
  cpSync(resolve("../examples", name), join(home, folder), { recursive: true });
  cpSync(resolve("../python"), join(home, "lastword/python"), { recursive: true });
  const env = {
    ...model.env,
    ...own,
    ...settings,
    LASTWORD_AGENT_URL: `http://127.0.0.1:${port}${path}`,
    UVICORN_PORT: port,
    // pip only checks that the environment has all that is asked for.
    PIP_DRY_RUN: "1",
    PIP_NO_INDEX: "1",
    PIP_NO_BUILD_ISOLATION: "0",
  };
  const shell = openShell(home, folder, `PATH=${pythonBin}:$PATH\n${commands}`, env);
  for (const line of ["listening", "Uvicorn running"])
    await expect.poll(() => shell.output, { timeout: 180_000 }).toContain(line);
  const minting = openShell(home, folder, "lastword token ada 'ada:*' 2>/dev/null", env);
  await minting.succeeds();
  return { url: own.LASTWORD_URL, token: minting.output.trim() };
}

/** A copy in which each id that is made up anew for each run is replaced by its rank. Times are left out. */
export function ranked(value) {
  const ids = new Map();
  const madeUp = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{32}|(call_|chatcmpl-)\d+-\d+/g;
  const rank = (id) => ids.get(id) ?? ids.set(id, `#${ids.size}`).get(id);
  const text = JSON.stringify(value, (name, each) => (name === "timestamp" ? undefined : each));
  return JSON.parse(text.replace(madeUp, rank));
}
