// The manual's coding agent, as its reader would use it.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { answers, newPage, openConsole } from "./browser.ts";
import { serveFetch } from "./fetch-routes.ts";
import { startGateway } from "./gateway.ts";
import { edited, makeHome, openShell, snippet } from "./manual.ts";

test.runIf(process.platform === "linux")(
  "an edit waits for a user who is away, outlives its controller, and is approved from a phone",
  async () => {
    const hooks = [];
    const app = await serveFetch(async (request) => (hooks.push(await request.json()), new Response()));
    const gateway = await startGateway({ WEBHOOK_URL: app.url, WEBHOOK_EVENTS: "approval.requested" });
    const home = makeHome();
    onTestFinished(() => rmSync(home, { recursive: true, maxRetries: 20 }));
    const note = join(home, "project/note.txt");
    mkdirSync(join(home, "project"));
    writeFileSync(note, "first\n");
    const isolated = `#!/bin/sh\nexec unshare --map-root-user --net node '${resolve("e2e/opencode.ts")}' "$@"`;
    writeFileSync(join(home, "bin/opencode"), isolated, { mode: 0o755 });
    const commands = edited(snippet("docs/acp.md", "opencode acp"), {
      "lastword run": "echo $BASHPID >../pid; exec lastword run",
    });
    const settings = { LASTWORD_URL: gateway.url, LASTWORD_API_KEY: gateway.key };
    /** Returns a function that signals the controller, unless it has been signalled already. */
    function run() {
      const shell = openShell(home, "project", commands, settings);
      let ended;
      const end = (signal) =>
        (ended ??= process.kill(Number(readFileSync(join(home, "pid"))), signal) && shell.closed);
      onTestFinished(() => end("SIGTERM"));
      return end;
    }

    const desk = await openConsole(gateway, "sessions/code");
    await desk.getByRole("textbox", { name: "Message" }).fill("Add a second line.");
    await desk.keyboard.press("Enter");
    await desk.locator(".message.user").waitFor();
    await desk.close();
    await expect.poll(() => gateway.call("/v1/sessions/code/presence")).toMatchObject({ viewers: [] });
    const end = run();
    await expect
      .poll(() => hooks, { timeout: 120_000 })
      .toMatchObject([{ type: "approval.requested", session: "code", watched: false }]);

    void end("SIGKILL");
    run();
    const phone = await openConsole(gateway, "sessions/code", {
      credential: await gateway.mint({ scope: "read send", sessions: ["code"] }),
      page: await newPage({ viewport: { width: 390, height: 760 }, isMobile: true, hasTouch: true }),
    });
    await expect.poll(() => phone.locator(".approval .added").allTextContents()).toEqual(["+second"]);
    expect(readFileSync(note, "utf8")).toBe("first\n");
    await phone.getByRole("button", { name: "Allow once" }).tap();
    await phone.getByText("Turn completed").waitFor();
    expect(await answers(phone)).toEqual(["Edited."]);
    expect(readFileSync(note, "utf8")).toBe("first\nsecond\n");
  },
  240_000,
);
