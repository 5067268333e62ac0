import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { onTestFinished } from "vitest";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const CLI = `${ROOT}dist/cli.js`;

/**
 * Runs a program that embeds Troupe, in a process of its own. It has `createRuntime`, and `say(value)` for sending a
 * value that `heard()` then resolves to.
 */
export function startHost(source, { nodeOptions = [], ...options } = {}) {
  const prelude = `import { createRuntime } from "${new URL("../../dist/index.js", import.meta.url)}";
    const say = (value) => console.log(JSON.stringify(value));`;
  const args = [...nodeOptions, "--input-type=module", "--eval", `${prelude}\n${source}`];
  const subprocess = execa(process.execPath, args, { cwd: ROOT, reject: false, ...options });
  onTestFinished(() => subprocess.kill("SIGKILL"));
  const lines = subprocess[Symbol.asyncIterator]();
  return {
    pid: subprocess.pid,
    ended: subprocess,
    async heard() {
      const { value, done } = await lines.next();
      if (done) throw new Error(`The host ended without saying more: ${(await subprocess).stderr}`);
      return JSON.parse(value);
    },
    async crash() {
      subprocess.kill("SIGKILL");
      await subprocess;
    },
  };
}
