import { readdirSync, rmSync } from "node:fs";
import { build } from "esbuild";
import { buildPage } from "./esbuild.web.js";

// Each file in src/entries is the first module of a thread or process.
const entries = readdirSync("src/entries").map((file) => [file.replace(/\.ts$/, ""), `src/entries/${file}`]);

rmSync("dist", { recursive: true, force: true });

const forNode = { bundle: true, packages: "external", platform: "node", target: "node20.20", logLevel: "warning" };

// Bundling our own modules spares every thread and process the cost of resolving them one by one.
await build({
  ...forNode,
  entryPoints: {
    index: "src/index.ts",
    server: "src/server/index.ts",
    client: "src/client/index.ts",
    executors: "src/clusters/index.ts",
    job: "src/local/functions/index.ts",
    machines: "machines/index.ts",
    ...Object.fromEntries(entries),
  },
  outdir: "dist",
  chunkNames: "chunks/[name]-[hash]",
  splitting: true,
  format: "esm",
});

// src/entries/cli.ts says why the command line has a second build.
await build({
  ...forNode,
  entryPoints: ["src/cli/main.ts"],
  outfile: "dist/cli-client.cjs",
  format: "cjs",
  external: ["./run.js", "./serve.js", "./salvage.js"],
  define: { "import.meta.url": "__filename" },
});

await buildPage();
