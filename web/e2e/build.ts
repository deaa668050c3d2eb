import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export default function buildGateway() {
  if (process.env.LASTWORD_BINARY) return undefined;
  const folder = mkdtempSync(join(tmpdir(), "lastword-binary-"));
  process.env.LASTWORD_BINARY = join(folder, "lastword");
  execFileSync("go", ["build", "-o", process.env.LASTWORD_BINARY, "../cmd/lastword"], { stdio: "inherit" });
  return () => rmSync(folder, { recursive: true });
}
