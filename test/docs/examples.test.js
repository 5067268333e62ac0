import { brotliDecompressSync } from "node:zlib";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { ROOT } from "../support/host.js";
import { processesMarked } from "../support/processes.js";
import { tempDir } from "../support/runtime.js";

test("the demo shows four different ends", async () => {
  const { stdout } = await execa(process.execPath, [`${ROOT}examples/demo.js`]);
  expect(stdout.match(/^\S.*/gm).map((line) => line.trim().split(/\s+/))).toEqual([
    ["success", "SUCCEEDED"],
    ["failure", "FAILED", "JOB_ENTRYPOINT_COMMAND_ERROR"],
    ["stop", "STOPPED"],
    ["supervisor", "FAILED", "JOB_SUPERVISOR_ACTOR_DIED"],
  ]);
});

test("the upload converter finishes a conversion although it is killed just after accepting it", async () => {
  const cwd = tempDir();
  onTestFinished(() => expect.poll(() => processesMarked(cwd)).toEqual([]));
  async function startApp() {
    const app = execa(process.execPath, [`${ROOT}examples/upload-converter/app.mjs`], {
      cwd,
      env: { PORT: "0" },
      reject: false,
    });
    onTestFinished(() => app.kill("SIGKILL"));
    const { value } = await app[Symbol.asyncIterator]().next();
    return { url: `${/http\S+/.exec(value)[0]}/uploads`, crash: () => app.kill("SIGKILL") && app };
  }
  const body = Array.from({ length: 30_000 }, (_, line) => `line ${line}\n`).join("");
  const first = await startApp();
  const { id } = await (await fetch(first.url, { method: "POST", body })).json();
  await first.crash();

  const { url } = await startApp();
  expect(brotliDecompressSync(await (await fetch(`${url}/${id}/result`)).arrayBuffer()).toString()).toBe(body);
  expect(await (await fetch(`${url}/${id}`)).json()).toMatchObject({
    status: "SUCCEEDED",
    sizes: { inputBytes: body.length },
  });
  expect((await fetch(`${url}/absent`)).status).toBe(404);
});
