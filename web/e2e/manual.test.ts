// Runs the manual's snippets for Node and the browser. The Go tests in e2e/ at the root run the rest.
import { globSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { createAdmin } from "../src/admin.ts";
import { createClient } from "../src/index.ts";
import { outline, startThread } from "./ag-ui-page.ts";
import { pagesOf, say, stock, texts } from "./ai-sdk-pages.ts";
import { createChatHandler } from "./ai-sdk-route.ts";
import { newPage } from "./browser.ts";
import { answerTo, send, shows, signIn } from "./example-app.ts";
import { delta, startGateway } from "./gateway.ts";
import { app, bundle, home, install, mount, run, startSite, write } from "./manual-app.ts";
import { blocksOf, edited, openShell, ownGateway, snippet } from "./manual.ts";
import { reservePort } from "./ports.ts";
import { startRoute } from "./routes.ts";

const textsOf = (view) => view.items.map((item) => item.text);

async function historyOf(gateway, session) {
  return (await gateway.call(`/v1/sessions/${session}/events`)).events.map(({ type, text }) => text ?? type);
}

/** The component that the diff of adopting.md makes, from its lines with this sign. */
function chatComponent(sign) {
  const lines = snippet("docs/adopting.md", "useChat(").split("\n");
  const [imported, hook] = lines.filter((line) => line.startsWith(sign)).map((line) => line.slice(1));
  return `
    ${snippet("docs/adopting.md", "getToken")}
    ${imported}
    export function Chat({ id }: { id: string }) {
      ${hook}
      const parts = messages.flatMap((message) => message.parts);
      return <main>
        <p>{error?.message ?? parts.map((part) => (part.type === "text" ? part.text : "")).join("")}</p>
        <button onClick={() => sendMessage({ text: "weather" })}>Send</button>
        <button onClick={stop}>Stop</button>
      </main>;
    }`;
}

test("every TypeScript snippet has the right types", async () => {
  await install();
  const pages = globSync(["*.md", "docs/*.md", "web/*.md", "examples/*/*.md"], { cwd: ".." });
  const blocks = pages.flatMap((page) => blocksOf(page).map((block) => ({ ...block, page })));
  for (const [index, { page, lang, text }] of blocks.entries())
    if (lang === "ts" || lang === "tsx") write(`typed/${page}.${index}.${lang}`, text);
  write("typed/before.tsx", chatComponent("-"));
  write("typed/after.tsx", chatComponent("+"));
  write("typed/given.d.ts", readFileSync("e2e/manual-given.d.ts"));
  const compilerOptions = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    jsx: "react-jsx",
    types: ["node"],
  };
  write(
    "typed/tsconfig.json",
    JSON.stringify({ compilerOptions: { ...compilerOptions, module: "nodenext" } }),
  );
  await openShell(home, "your-app", "../node_modules/.bin/tsc -p typed").succeeds();
});

test("the client's README shows a live session in React", async () => {
  await install();
  const [site, settings] = [await startSite(), await ownGateway()];
  const local = (source) => edited(source, { "http://127.0.0.1:8080": settings.LASTWORD_URL });
  const shell = (commands) => openShell(home, "your-app", commands, settings);
  const setUp = edited(snippet("web/README.md", "lastword serve"), { "http://localhost:5173": site.url });
  const [serve, mint] = setUp.split("\n");
  await shell(serve).printed("listening");
  await shell(mint).succeeds();

  const env = parseEnv(readFileSync(join(app, ".env.local"), "utf8"));
  const source = local(snippet("web/README.md", "App.tsx")) + mount("<App />");
  site.script = bundle(source, { define: { "import.meta.env": JSON.stringify(env) } });
  const page = await newPage();
  await page.goto(site.url);
  write("publish.mts", local(snippet("web/README.md", "createProducer")));
  await shell(snippet("web/README.md", "node publish")).succeeds();
  await expect
    .poll(() => page.locator("p").allTextContents())
    .toEqual(["Session idle, connection live", "Hello, world."]);
});

test("adopting.md takes a useChat app through the gateway", async () => {
  const [site, route, settings] = [
    await startSite(),
    await startRoute(createChatHandler()),
    await ownGateway(),
  ];
  const local = (source) => edited(source, { "http://localhost:8080": settings.LASTWORD_URL });
  const places = { "http://localhost:3000/api/chat": route.url, "http://localhost:3000": site.url };
  write("lastword.yaml", edited(snippet("docs/adopting.md", "agent_url"), places));
  const serve = snippet("docs/adopting.md", "lastword serve").trimEnd();
  const gateway = openShell(home, "your-app", `${serve} & echo "key=$LASTWORD_API_KEY"; wait`, settings);
  await gateway.printed("listening");
  await expect.poll(() => gateway.output).toMatch(/key=\w{64}/);
  vi.stubEnv("LASTWORD_API_KEY", /key=(\w{64})/.exec(gateway.output)[1]);
  onTestFinished(() => void vi.unstubAllEnvs());

  const currentUser = (request) => request.headers.get("Cookie") === "user=7" && { id: 7 };
  const endpoint = await run(local(snippet("docs/adopting.md", "currentUser")), { currentUser });
  site.routes["/api/lastword-token"] = endpoint.POST;
  site.script = bundle(local(chatComponent("+")) + mount('<Chat id="c1" />'));
  const page = await newPage();
  await page.context().addCookies([{ name: "user", value: "7", url: site.url }]);
  await page.goto(site.url);
  const held = route.holdAfter("c1", 3);
  await page.getByRole("button", { name: "Send" }).click();
  await held.reached;
  await page.reload();
  await expect.poll(() => page.locator("p").textContent()).toBe("weather");
  await page.getByRole("button", { name: "Stop" }).click();
  await held.aborted;
  expect(route.calls.map(({ headers }) => headers.cookie)).toEqual(["user=7"]);
});

test("durable.md and adopting.md wrap a route", async () => {
  const site = await startSite();
  const gateway = await startGateway({ AGENT_URL: `${site.url}/api/chat`, AGENT_FORMAT: "ai-sdk" });
  const source = snippet("docs/durable.md", "durable(chat");
  expect(snippet("docs/adopting.md", "durable(chat")).toBe(source);
  const chat = async (request) => createChatHandler()(await request.json());
  const { POST } = await run(edited(source, { "http://localhost:8080": gateway.url }), { chat });
  let response;
  site.routes["/api/chat"] = async (request) => (response = await POST(request));
  const page = (await pagesOf(gateway)).open(stock);
  await say(page, "weather");
  expect([response.status, texts(page.messages)]).toEqual([202, ["weather", 'It is "21 °C" 😀\ntoday.']]);
});

test("the example's README starts it", async () => {
  const [settings, port] = [await ownGateway(), await reservePort()];
  const origin = `http://127.0.0.1:${port}`;
  const moved = { PORT: port, LASTWORD_AGENT_URL: `${origin}/api/chat`, LASTWORD_ALLOWED_ORIGINS: origin };
  const commands = snippet("examples/ai-sdk-chat/README.md", "npm start");
  const shell = openShell(home, "lastword/examples/ai-sdk-chat", commands, {
    ...settings,
    ...moved,
    MOCK_WORD_MS: 0,
  });
  await shell.printed(`open ${origin}`);
  await shell.printed("listening");
  const page = await newPage();
  await page.goto(origin);
  await signIn(page, "Ada");
  await send(page, "Hello");
  await shows([page], "Hello", answerTo(1));
});

test("CONTRIBUTING.md rebuilds the console", async () => {
  const built = join(home, "lastword/web/static/console.js");
  rmSync(built);
  await openShell(home, "lastword", snippet("CONTRIBUTING.md", "build:console")).succeeds();
  expect(readFileSync(built, "utf8")).toContain("API key or token");
});

test("client.md makes a client that gets its token from the app", async () => {
  await install();
  const site = await startSite({ "/api/lastword-token": async () => new Response(await gateway.mint()) });
  const gateway = await startGateway({ ALLOWED_ORIGINS: site.url, PATH_PREFIX: "/lastword" });
  await gateway.publish("acme:chat-1", delta("Hello"));
  site.script = bundle(`
    const render = (view) => (document.body.textContent = view.items[0]?.text);
    ${edited(snippet("docs/client.md", "getToken"), { "https://example.com": gateway.url })}
    ${snippet("docs/client.md", "client.session")}`);
  const page = await newPage();
  await page.goto(site.url);
  await expect.poll(() => page.locator("body").textContent()).toBe("Hello");
});

test("a session, raw frames and a watch each reach the app", async () => {
  const gateway = await startGateway();
  const client = createClient({ url: gateway.url, getToken: gateway.mint });
  onTestFinished(() => client.dispose());
  const shown = [];
  const given = { client, render: (view) => shown.push(...textsOf(view)), sidebar: new Map() };
  await run(snippet("web/README.md", "client.session"), given);
  await run(snippet("docs/client.md", "createReducer"), given);
  await run(snippet("docs/apps.md", "client.watch"), given);
  await gateway.publish("chat-1", delta("as a view"));
  await gateway.publish("acme:chat-1", delta("as frames"));
  await gateway.publish("acme:ada:c1", { type: "turn.started", turn_id: "t1" });
  await expect.poll(() => new Set(shown)).toEqual(new Set(["as a view", "as frames"]));
  await expect.poll(() => [...given.sidebar]).toEqual([["acme:ada:c1", "running"]]);
});

test("client.md publishes, and holds a lease", async () => {
  const gateway = await startGateway();
  const model = ReadableStream.from(["Hello, ", "world."]);
  await run(snippet("docs/client.md", "createProducer("), { url: gateway.url, apiKey: gateway.key, model });
  expect(await historyOf(gateway, "acme:chat-1")).toEqual(["Hello, ", "world."]);

  const holding = `${snippet("docs/client.md", "producer.lease")} export { writer };`;
  const { writer } = await run(holding, { producer: gateway.producer() });
  await expect(gateway.publish("acme:chat-1", delta("unfenced"))).rejects.toThrow("fenced");
  await writer.close();
});

test("client.md mints a token, and its methods log out and erase", async () => {
  const gateway = await startGateway({ GRANT_TEMPLATE: "{org}:{sub}:*" });
  const { url } = gateway;
  for (const id of ["ada:c1", "bob:c1", "bob:c2", "bob:c3"]) await gateway.publish(`acme:${id}`, delta("hi"));
  const minting = `${snippet("docs/client.md", "createAdmin(")} export { admin, token };`;
  const { admin, token } = await run(minting, { url, apiKey: gateway.key });
  const bob = createAdmin({ url, token: async () => token });
  const shared = await fetch(`${url}/v1/sessions/acme:ada:c1`, { headers: { "Lastword-Token": token } });
  expect(shared.status).toBe(200);
  await expect(bob.deleteChat("acme:ada:c1")).rejects.toMatchObject({ code: "forbidden" });
  await bob.deleteChat("c1");
  await expect(bob.deleteSession("acme:bob:c1")).rejects.toMatchObject({ code: "not_found" });

  const grant = { sub: "root", sessions: ["acme:*"], scope: "admin", subjects: ["acme:*"], ttlMs: 600_000 };
  const minted = await admin.mint(grant);
  expect(minted.expiresAt).toBeLessThanOrEqual(Date.now() + 601_000);
  const tenant = createAdmin({ url, token: minted.token });
  await tenant.rotate("acme:bob", { sid: "laptop" });
  await bob.deleteSession("acme:bob:c2");
  expect(await tenant.rotate("acme:bob", { sid: "phone", graceMs: 0 })).toBeGreaterThan(0);
  await expect(bob.deleteChat("c3")).rejects.toMatchObject({ code: "token_stale" });
  expect(await tenant.deletePrefix("acme:bob:")).toBe(1);
});

test("client.md answers a dispatch", async () => {
  const [site, webhookSecret] = [await startSite(), "w".repeat(32)];
  const gateway = await startGateway({ AGENT_URL: `${site.url}/agent`, WEBHOOK_SECRETS: webhookSecret });
  const agent = await run(snippet("docs/client.md", "verifyDispatch"), {
    webhookSecret,
    producer: gateway.producer(),
  });
  site.routes["/agent"] = agent.POST;
  await gateway.call("/v1/sessions/s/commands", { type: "send", request_id: "r1", text: "hi" });
  await expect
    .poll(() => historyOf(gateway, "s"))
    .toEqual(["hi", "turn.started", "You said hi", "turn.completed"]);
});

test("ag-ui.md runs, joins and stops without following", async () => {
  const route = await startRoute(({ threadId, runId }) => {
    const events = [
      { type: "RUN_STARTED", threadId, runId },
      { type: "TEXT_MESSAGE_CHUNK", messageId: "a1", delta: "Hello" },
      { type: "RUN_FINISHED", threadId, runId },
    ];
    const stream = events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
    return new Response(stream, { headers: { "Content-Type": "text/event-stream" } });
  });
  const gateway = await startGateway({ AGENT_URL: route.url, AGENT_FORMAT: "ag-ui" });
  const given = { url: gateway.url, getToken: gateway.mint, threadId: "thread" };
  const { agent } = await run(`${snippet("docs/ag-ui.md", "agent.connectAgent(")} export { agent };`, given);
  expect(agent.messages).toMatchObject([{ role: "assistant", content: "Hello" }]);
  expect(route.calls).toHaveLength(1);
});

test("ag-ui.md follows a thread, and sends a message with its frontend tool", async () => {
  const t = await startThread();
  const logged = vi.spyOn(console, "log").mockImplementation(() => {});
  onTestFinished(() => logged.mockRestore());
  const given = { url: t.gateway.url, getToken: () => t.token, threadId: "t" };
  const { agent } = await run(`${snippet("docs/ag-ui.md", "agent.follow(")} export { agent };`, given);
  expect(outline(agent)).toEqual([agent.messages[0].id, "m1"]);
  expect(t.route.calls[0].body.tools).toMatchObject([{ name: "locate" }]);
  expect(outline(await t.page())).toEqual(outline(agent));
});
