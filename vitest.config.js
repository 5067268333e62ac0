import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    globalSetup: "test/support/build.js",
    expect: { requireAssertions: true, poll: { timeout: 30_000, interval: 10 } },
    // The built package is loaded by Node.js itself, as it is for users.
    server: { deps: { external: [/\/dist\//] } },
    projects: [
      {
        extends: true,
        test: {
          name: "unit",
          include: ["test/**/*.test.js"],
          exclude: ["test/integration/**"],
          // Tests mostly wait, and the default would run one file at a time on two cores.
          maxWorkers: Math.max(2, availableParallelism() - 1),
          testTimeout: 90_000,
          hookTimeout: 90_000,
        },
      },
      {
        extends: true,
        test: {
          name: "integration",
          include: ["test/integration/**/*.test.js"],
          sequence: { groupOrder: 1 },
          testTimeout: 300_000,
          hookTimeout: 300_000,
        },
      },
    ],
  },
});
