// The app of someone who follows the manual. It has installed the packed client, as the README says.
import { randomUUID } from "node:crypto";
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { buildSync } from "esbuild";
import { afterAll, beforeAll, onTestFinished, vi } from "vitest";
import { listen } from "./gateway.ts";
import { edited, makeHome, openShell, snippet } from "./manual.ts";

/** `app` is the folder `your-app` in `home`. Both last as long as the test file. */
export let home, app;
let installed;
beforeAll(() => {
  home = makeHome();
  app = join(home, "your-app");
});
afterAll(() => rmSync(home, { recursive: true }));

export function write(file, content) {
  mkdirSync(dirname(join(app, file)), { recursive: true });
  writeFileSync(join(app, file), content);
}

/** Installs the client in the app, once. The app's other packages are those of web/. */
export function install() {
  installed ??= (async () => {
    write("package.json", '{"type":"module"}');
    const commands = edited(snippet("web/README.md", "npm pack"), { "/path/to": home });
    await openShell(home, ".", commands).succeeds();
    symlinkSync(resolve("node_modules"), join(home, "node_modules"));
  })();
  return installed;
}

export const bundle = (contents, options) =>
  buildSync({
    stdin: { contents, resolveDir: app, loader: "tsx" },
    bundle: true,
    format: "esm",
    jsx: "automatic",
    write: false,
    ...options,
  }).outputFiles[0].text;

/** Runs a snippet in Node with what it takes for granted, and returns its exports. */
export async function run(source, given = {}) {
  await install();
  for (const [name, value] of Object.entries(given)) vi.stubGlobal(name, value);
  onTestFinished(() => void vi.unstubAllGlobals());
  const file = `${randomUUID()}.mjs`;
  write(file, bundle(source));
  return import(join(app, file));
}

/** An app's server. Its `routes` take a Request by path, and its page runs `script`. */
export async function startSite(routes = {}) {
  const site = { script: "", routes };
  const server = createServer(async (request, response) => {
    const { method, headers, url } = request;
    if (url === "/")
      return response.end('<!doctype html><div id="root"></div><script type="module" src="app.js"></script>');
    if (url === "/app.js") return response.setHeader("Content-Type", "text/javascript").end(site.script);
    if (!site.routes[url]) return response.writeHead(404).end();
    const answer = await site.routes[url](
      new Request(site.url + url, { method, headers, body: await buffer(request) }),
    );
    return response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(await answer.text());
  });
  site.url = await listen(server);
  return site;
}

export const mount = (element) => `
  import { createRoot } from "react-dom/client";
  createRoot(document.getElementById("root")).render(${element});`;
