import { execa } from "execa";
import { withTempDir } from "./measure.js";

/** A server with a stateDir, in a process of its own. `use` gets its `url`, `token`, `pid` and `stateDir`. */
export function withServer(options, use) {
  return withTempDir(async (stateDir) => {
    const source = `import { createRuntime } from "troupe";
      import { serve } from "troupe/server";
      const runtime = await createRuntime(${JSON.stringify({ stateDir, ...options })});
      const server = await serve({ runtime, port: 0 });
      process.send(server);
      process.once("disconnect", () => server.close().then(() => runtime.close({ jobs: "stop" })));`;
    const spawning = { cwd: new URL("..", import.meta.url), ipc: true, serialization: "json" };
    const subprocess = execa(process.execPath, ["--input-type=module", "--eval", source], spawning);
    const server = await subprocess.getOneMessage();
    try {
      return await use({ ...server, pid: subprocess.pid, stateDir });
    } finally {
      subprocess.disconnect();
      await subprocess;
    }
  });
}
