// Fails when the core, with everything that it exports, is over its budget.
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

const budget = 8_000;

const { outputFiles } = await build({
  entryPoints: ["src/index.ts"],
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  write: false,
});
const size = gzipSync(outputFiles[0]!.contents, { level: 9 }).length;
console.log(`lastword-client core: ${size} bytes minified and gzipped, of ${budget} allowed`);
if (size > budget) process.exitCode = 1;
