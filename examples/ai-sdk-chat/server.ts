import { readFileSync } from "node:fs";
import { serve } from "@hono/node-server";
import { buildSync } from "esbuild";
import { Hono } from "hono";
import { signIn, userOf } from "./login.ts";
import { chat } from "./route.ts";

const { PORT = "3000", LASTWORD_URL = "http://127.0.0.1:8080", LASTWORD_API_KEY } = process.env;
if (!LASTWORD_API_KEY) throw new Error("Set LASTWORD_API_KEY to an API key of the gateway.");

const page = readFileSync(`${import.meta.dirname}/index.html`, "utf8");
const [script] = buildSync({
  entryPoints: [`${import.meta.dirname}/app.tsx`],
  define: { LASTWORD_URL: JSON.stringify(LASTWORD_URL) },
  bundle: true,
  minify: true,
  write: false,
}).outputFiles;

const app = new Hono()
  .get("/", (c) => c.html(page))
  .get("/app.js", (c) => c.body(script!.text, 200, { "Content-Type": "text/javascript" }))
  .get("/api/me", async (c) => c.json({ user: await userOf(c) }))
  .post("/api/login", async (c) => {
    const { name } = await c.req.parseBody<{ name?: string }>();
    await signIn(c, String(name ?? "").trim());
    return c.redirect("/", 303);
  })
  .post("/api/chat", chat)
  // The one route that Lastword adds.
  .post("/api/lastword-token", async (c) => {
    const user = await userOf(c);
    if (!user) return c.text("Sign in to chat.", 401);
    const minted = await fetch(`${LASTWORD_URL}/v1/tokens`, {
      method: "POST",
      headers: { Authorization: `Bearer ${LASTWORD_API_KEY}` },
      body: JSON.stringify({ sub: user }),
    });
    if (!minted.ok) return c.text(`The gateway gave no token: ${await minted.text()}`, 502);
    return c.text(((await minted.json()) as { token: string }).token);
  });

serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(PORT) }, ({ port }) =>
  console.log(`open http://127.0.0.1:${port}`),
);
