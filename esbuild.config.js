import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { build } from "esbuild";
import { licencesOf } from "./esbuild.licences.js";
import { buildPage } from "./esbuild.web.js";

// Each file in src/entries is the first module of a thread or process.
const entries = readdirSync("src/entries")
  .filter((file) => file.endsWith(".ts"))
  .map((file) => [file.replace(/\.ts$/, ""), `src/entries/${file}`]);

const SOLITARY = ["launcher", "worker", "worker-thread", "import-hooks", "function-process"];

rmSync("dist", { recursive: true, force: true });

// Users install what the runtime itself needs. Any other library that the source imports is bundled, in a chunk that
// only the server, a client or the command loads.
const { dependencies, optionalDependencies, peerDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const installed = Object.keys({ ...dependencies, ...optionalDependencies, ...peerDependencies });

// Fastify loads these only for its logger, its own schemas and `inject`, none of which the server uses.
const unused = ["pino", "@fastify/ajv-compiler", "@fastify/fast-json-stringify-compiler", "light-my-request"];

/** Bundled CommonJS asks for Node's own modules with `require`, which an ES module does not have. */
const requireBuiltins = {
  name: "require-builtins",
  setup(bundler) {
    bundler.onResolve({ filter: /^[^.]/ }, ({ kind, path }) =>
      kind === "require-call" && isBuiltin(path) ? { path, namespace: "builtin" } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule(${JSON.stringify(path)});`,
    }));
  },
};

const forNode = {
  bundle: true,
  external: [...installed, ...unused],
  // The CommonJS build of jsonc-parser hides its imports from a bundler.
  alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" },
  platform: "node",
  target: "node20.20",
  metafile: true,
  logLevel: "warning",
};

// Bundling our own modules spares every thread and process the cost of resolving them one by one.
const inChunks = {
  ...forNode,
  outdir: "dist",
  chunkNames: "chunks/[name]-[hash]",
  splitting: true,
  format: "esm",
  plugins: [requireBuiltins],
};
const library = await build({
  ...inChunks,
  entryPoints: {
    index: "src/index.ts",
    server: "src/server/index.ts",
    client: "src/client/index.ts",
    executors: "src/clusters/index.ts",
    job: "src/local/calls/index.ts",
    machines: "machines/index.ts",
    ...Object.fromEntries(entries.filter(([name]) => !SOLITARY.includes(name))),
  },
});

// Each of these is alone in its process or thread, and starts sooner without the chunks that it would share.
await Promise.all(SOLITARY.map((name) => build({ ...inChunks, entryPoints: [`src/entries/${name}.ts`] })));

// src/entries/cli.ts says why the command line has a second build.
const cliClient = await build({
  ...forNode,
  entryPoints: ["src/cli/main.ts"],
  outfile: "dist/cli-client.cjs",
  format: "cjs",
  // Every command parses all of it. Names are kept, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  external: [...forNode.external, "./run.js", "./serve.js", "./folder-commands.js"],
  define: { "import.meta.url": "__filename" },
});

// Any version of Node.js that a job runs may load this one.
await build({ entryPoints: ["src/entries/blocking-output.cts"], outfile: "dist/blocking-output.cjs", target: "node8" });

writeFileSync("dist/licences.txt", licencesOf(library, cliClient));

await buildPage();
