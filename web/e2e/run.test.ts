import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { answers, openConsole } from "./browser.ts";
import { startGateway } from "./gateway.ts";

const agent = String.raw`
say() { printf '{"type":"assistant.delta","text":"%s"}\n' "$1"; }
n=0
while read -r message; do
  n=$((n + 1))
  say "Turn $n in process $$"
  if [ $n = 2 ]; then until [ -e killed ]; do sleep 0.02; done; fi
  mkdir -p work/notes
  echo "$message" >"work/notes/résumé $n.json"
  head -c 300000 /dev/urandom >>work/data.bin
  say ", done."
  echo '{"type":"turn.completed"}'
done`;

test("a shell agent serves three turns in one process, through a kill -9 of its controller", async () => {
  const gateway = await startGateway();
  const cwd = mkdtempSync(join(tmpdir(), "lastword-run-"));
  const env = { PATH: process.env.PATH, HOME: cwd, LASTWORD_URL: gateway.url, LASTWORD_API_KEY: gateway.key };
  const lastword = (...args) => execFileSync(process.env.LASTWORD_BINARY, args, { cwd, env, stdio: "pipe" });
  const command = ["run", "s", "--agent", "scribe", "--work-folder", "work", "--", "sh", "-c", agent];
  const supervise = () => spawn(process.env.LASTWORD_BINARY, command, { cwd, env, stdio: "ignore" });
  let controller = supervise();
  onTestFinished(async () => {
    if (controller.kill("SIGTERM")) await once(controller, "exit");
    rmSync(cwd, { recursive: true });
  });

  const page = await openConsole(gateway, "sessions/s");
  async function send(text, awaited) {
    await page.getByRole("textbox", { name: "Message" }).fill(text);
    await page.keyboard.press("Enter");
    await page.getByText(awaited).waitFor();
  }
  await send("one", "Turn 1 in");
  await send("two", "Turn 2 in");
  controller.kill("SIGKILL");
  await once(controller, "exit");
  writeFileSync(join(cwd, "killed"), "");
  controller = supervise();
  await send("three", "Turn 3 in");
  await expect.poll(() => page.getByText("Turn completed").count()).toBe(3);
  const [, pid] = /process (\d+)/.exec((await answers(page))[0]);
  expect(await answers(page)).toEqual([1, 2, 3].map((n) => `Turn ${n} in process ${pid}, done.`));

  await page.getByRole("link", { name: "Turns" }).click();
  await expect.poll(() => page.getByText(`PID ${pid} on`).count()).toBe(3);
  expect(await page.locator(".turn").nth(1).textContent()).toContain("Reattached the running process");
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "Download data.bin" }).click(),
  ]);
  expect(readFileSync(await download.path()).equals(readFileSync(join(cwd, "work/data.bin")))).toBe(true);

  expect(String(lastword("audit", "s"))).toContain("turns 3, processes 1, rotations 0, defects 0");
  lastword("files", "s", "--restore", "copy");
  expect(String(execFileSync("diff", ["-r", "work", "copy"], { cwd }))).toBe("");
});
