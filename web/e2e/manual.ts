// Reads the repository's Markdown, and does what its reader would.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { marked } from "marked";
import { expect, onTestFinished } from "vitest";
import { reservePort } from "./ports.ts";

const repository = resolve("..");

/** The fenced blocks of a page, each with its `lang` and `text`. */
export function blocksOf(page) {
  const blocks = [];
  marked.walkTokens(marked.lexer(readFileSync(join(repository, page), "utf8")), (token) => {
    if (token.type === "code") blocks.push(token);
  });
  return blocks;
}

/** The one block of a page that holds the marker. A call claims it: see e2e/docs_test.go at the root. */
export function snippet(page, marker) {
  const found = blocksOf(page).filter(({ text }) => text.includes(marker));
  expect(found, `blocks of ${page} with ${marker}`).toHaveLength(1);
  return `${found[0].text}\n`;
}

/** Replaces texts in a snippet, each of which it must hold. */
export function edited(block, edits) {
  for (const [from, to] of Object.entries(edits)) {
    expect(block).toContain(from);
    block = block.replaceAll(from, to);
  }
  return block;
}

/** A folder that holds a checkout as `lastword`, with nothing built, and an empty `your-app`. */
export function makeHome() {
  const home = mkdtempSync(join(tmpdir(), "lastword-reader-"));
  const filter = (path) => !["node_modules", "dist"].includes(basename(path));
  for (const folder of ["web", "examples/ai-sdk-chat"])
    cpSync(join(repository, folder), join(home, "lastword", folder), { recursive: true, filter });
  mkdirSync(join(home, "your-app"));
  mkdirSync(join(home, "bin"));
  symlinkSync(resolve(process.env.LASTWORD_BINARY), join(home, "bin/lastword"));
  return home;
}

// scripts/test-web has just run `npm ci` on the same lock files, so the copies borrow its result.
const npm = `npm() {
  if [ "$*" = ci ]; then ln -sfn "$REPOSITORY\${PWD#"$CHECKOUT"}/node_modules" node_modules; else command npm "$@"; fi
}`;

/** Runs commands until the first that fails. When the test ends, so does all that they started. */
export function openShell(home, folder, commands, settings = {}) {
  const env = {
    HOME: home,
    PATH: `${home}/bin:${dirname(process.execPath)}:${process.env.PATH}`,
    REPOSITORY: repository,
    CHECKOUT: join(home, "lastword"),
    npm_config_offline: "true",
    npm_config_update_notifier: "false",
    ...settings,
  };
  const cwd = join(home, folder);
  const bash = spawn("bash", ["-euo", "pipefail", "-c", `${npm}\n${commands}`], {
    cwd,
    env: { ...env, PWD: cwd },
    stdio: ["ignore", "pipe", "pipe"],
    detached: true,
  });
  const closed = once(bash, "close");
  const shell = {
    output: "",
    closed,
    printed: (text) => expect.poll(() => shell.output).toContain(text),
    succeeds: async () => expect((await closed)[0], shell.output).toBe(0),
  };
  for (const stream of [bash.stdout, bash.stderr]) stream.on("data", (text) => (shell.output += text));
  onTestFinished(async () => {
    try {
      process.kill(-bash.pid, "SIGKILL");
    } catch {
      // All of it has ended.
    }
    await closed;
  });
  return shell;
}

/** The settings that give a gateway a free port in place of 8080, and a data folder of its own. */
export async function ownGateway() {
  const [address, folder] = [
    `127.0.0.1:${await reservePort()}`,
    mkdtempSync(join(tmpdir(), "lastword-data-")),
  ];
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return { LASTWORD_LISTEN: address, LASTWORD_URL: `http://${address}`, LASTWORD_DATA_DIR: folder };
}
