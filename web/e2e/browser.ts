import { createServer } from "node:http";
import { buildSync } from "esbuild";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { listen, startGateway } from "./gateway.ts";

let browser;
beforeAll(async () => {
  browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
    args: ["--disable-gpu", "--disable-quic"],
  });
});
afterAll(() => browser.close());

/** A tab in a new profile. An uncaught error or a breach of the content security policy fails the test. */
export async function newPage(options = {}) {
  const context = await browser.newContext(options);
  const problems = [];
  context.on("weberror", (error) => problems.push(error.error().message));
  context.on("console", (line) => /Content Security|Trusted/.test(line.text()) && problems.push(line.text()));
  onTestFinished(async () => {
    await context.close();
    expect(problems).toEqual([]);
  });
  return context.newPage();
}

export async function openConsole(
  gateway,
  route,
  { credential = gateway.key, url = gateway.url, page } = {},
) {
  page ??= await newPage();
  await page.goto(`${url}/console/#/${route}`);
  await page.getByLabel("API key or token").fill(credential);
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Sign out" }).waitFor();
  return page;
}

export const answers = (page) => page.locator(".message.assistant p").allTextContents();

export const phase = (page) => page.locator(".phase .badge").textContent();

/** A gateway, and an app on another origin whose page has the client as `lastword` and mints at /token. */
export async function startApp(settings = {}, claims = {}) {
  const bundle = buildSync({
    entryPoints: ["src/index.ts"],
    bundle: true,
    globalName: "lastword",
    write: false,
  });
  const tokens = [];
  const server = createServer(async (request, response) => {
    if (request.url !== "/token") {
      response.setHeader("Content-Type", "text/html; charset=utf-8");
      return response.end(`<script>${bundle.outputFiles[0].text}</script>`);
    }
    const token = await gateway.mint(claims).catch(() => undefined);
    if (token) tokens.push(token);
    return response.writeHead(token ? 200 : 503).end(token);
  });
  const origin = await listen(server);
  const gateway = await startGateway({ ALLOWED_ORIGINS: origin, ...settings });

  /** Opens a tab that follows the session "s", and returns a reader of what it shows. */
  async function watch(options, beforeLoad = undefined) {
    const page = await newPage();
    if (beforeLoad) await page.addInitScript(beforeLoad);
    await page.goto(origin);
    await page.evaluate(
      (clientOptions) => {
        async function getToken() {
          const response = await fetch("/token");
          if (!response.ok) throw new Error("no token");
          return response.text();
        }
        const session = (window.session = lastword.createClient({ getToken, ...clientOptions }).session("s"));
        const phases = (window.phases = []);
        session.subscribe(() => phases.at(-1) === session.view.phase || phases.push(session.view.phase));
      },
      { url: gateway.url, ...options },
    );
    const seen = () =>
      page.evaluate(() => {
        const { view } = window.session;
        return { ...view, phases: window.phases, text: view.items.map((item) => item.text).join("") };
      });
    await expect.poll(seen).toMatchObject({ phase: "live", synced: true });
    return { page, seen };
  }
  return { gateway, tokens, watch };
}
