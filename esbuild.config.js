import { readdirSync, rmSync } from "node:fs";
import { build } from "esbuild";
import { buildPage } from "./esbuild.web.js";

// Each file in src/entries is the first module of a thread or process.
const entries = readdirSync("src/entries").map((file) => [file.replace(/\.ts$/, ""), `src/entries/${file}`]);

rmSync("dist", { recursive: true, force: true });

// Bundling our own modules spares every thread and process the cost of resolving them one by one.
await build({
  entryPoints: {
    index: "src/index.ts",
    server: "src/server/index.ts",
    client: "src/client/index.ts",
    executors: "src/executors/index.ts",
    job: "src/functions/index.ts",
    machines: "machines/index.ts",
    ...Object.fromEntries(entries),
  },
  outdir: "dist",
  chunkNames: "chunks/[name]-[hash]",
  bundle: true,
  splitting: true,
  packages: "external",
  platform: "node",
  format: "esm",
  target: "node20.20",
  logLevel: "warning",
});

await buildPage();
