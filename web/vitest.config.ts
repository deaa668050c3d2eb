import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    projects: [
      { test: { name: "unit", include: ["test/*.test.{ts,tsx}"] } },
      {
        test: {
          name: "browser",
          include: ["e2e/*.test.ts"],
          globalSetup: "e2e/build.ts",
          fileParallelism: false,
          testTimeout: 90_000,
          hookTimeout: 60_000,
          expect: { poll: { timeout: 30_000, interval: 50 } },
        },
      },
    ],
  },
});
