import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { examplesIn, promisedOutputOf } from "../support/docs.js";
import { ROOT } from "../support/host.js";
import { tempDir } from "../support/runtime.js";

const PAGES = ["README.md", ...readdirSync(`${ROOT}docs`).map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith(".md"),
);

test.each(PAGES.flatMap((page) => examplesIn(page).map((code, index) => [page, index + 1, code])))(
  "%s: example %i prints what it says",
  async (_page, _number, code) => {
    const cwd = tempDir();
    mkdirSync(join(cwd, "node_modules"));
    symlinkSync(ROOT, join(cwd, "node_modules/troupe"));
    symlinkSync(`${ROOT}node_modules/xstate`, join(cwd, "node_modules/xstate"));
    // An example may be several files, each headed by a comment that names it.
    const [main, ...files] = code.split(/^\/\/ (\w+\.js)\n/m);
    for (let index = 0; index < files.length; index += 2) writeFileSync(join(cwd, files[index]), files[index + 1]);
    if (main) writeFileSync(join(cwd, "main.js"), main);
    writeFileSync(join(cwd, "package.json"), '{ "type": "module" }');
    const promised = promisedOutputOf(code);
    const { stdout } = await execa(process.execPath, ["main.js"], { cwd });
    expect(stdout.split("\n").slice(-promised.length)).toEqual(promised);
  },
);

const anchorsIn = (path) =>
  [...readFileSync(path, "utf8").matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test.each(PAGES)("%s: every link leads somewhere", (page) => {
  const links = [...readFileSync(`${ROOT}${page}`, "utf8").matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)];
  const broken = links.filter(([, file, anchor]) => {
    const path = file ? join(ROOT, dirname(page), file) : join(ROOT, page);
    return !existsSync(path) || (anchor && !anchorsIn(path).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
