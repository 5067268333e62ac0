import { defineConfig } from "vitest/config";

// An engine lives in namespaces of its own, so its suite needs a vitest that is started there. It builds nothing:
//   node esbuild.config.js && test/engines/with-slurm npx vitest run --config test/engines/vitest.config.js slurm
export default defineConfig({
  test: {
    include: ["test/engines/*.suite.js"],
    server: { deps: { external: [/\/dist\//] } },
    maxConcurrency: 6,
    testTimeout: 180_000,
    hookTimeout: 60_000,
  },
});
