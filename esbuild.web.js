import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { copyFile, writeFile } from "node:fs/promises";
import { build } from "esbuild";
import { licencesOf } from "./esbuild.licences.js";

const CACHE = "node_modules/.cache/troupe";

/** Laying out the job machine here spares the page 1.6 MB. It takes a second, so it is redone only after a change. */
async function jobChart() {
  const contents = `import ELK from "elkjs";
    import { jobMachine } from "./machines/job.ts";
    import { layOut } from "./src/web/chart-layout.ts";
    export default await layOut(jobMachine, new ELK());`;
  const options = { bundle: true, packages: "external", format: "esm", write: false };
  const [{ text }] = (await build({ stdin: { contents, resolveDir: "." }, ...options })).outputFiles;
  const hash = createHash("sha256").update(text).update(readFileSync("node_modules/elkjs/package.json")).digest("hex");
  const path = `${CACHE}/${hash}.json`;
  if (!existsSync(path)) {
    const draft = `${CACHE}/${process.pid}.mjs`;
    mkdirSync(CACHE, { recursive: true });
    writeFileSync(draft, text);
    writeFileSync(draft, JSON.stringify((await import(`./${draft}`)).default));
    renameSync(draft, path);
  }
  return readFileSync(path, "utf8");
}

export async function buildPage() {
  const page = await build({
    entryPoints: {
      page: "src/web/main.tsx",
      "machines-worker": "src/web/machines-worker.ts",
      styles: "src/web/styles.css",
    },
    outdir: "dist/web",
    define: { JOB_CHART: await jobChart() },
    bundle: true,
    minify: true,
    metafile: true,
    format: "esm",
    target: ["chrome123", "firefox124", "safari17.5"],
    logLevel: "warning",
  });
  await Promise.all([
    copyFile("src/web/index.html", "dist/web/index.html"),
    copyFile("src/web/icon.svg", "dist/web/icon.svg"),
    // For users' own machines, and fetched only when one is shown.
    copyFile("node_modules/elkjs/lib/elk-worker.min.js", "dist/web/layout-worker.js"),
    writeFile("dist/web/licences.txt", licencesOf(page)),
  ]);
}
