import { join } from "node:path";
import { execa } from "execa";
import { withTempDir } from "./measure.js";

/** Runs a Redis of its own, on a socket in a private folder, that logs every write and syncs once a second. */
export function withRedis(use) {
  return withTempDir(async (directory) => {
    const path = join(directory, "socket");
    const settings = { port: 0, unixsocket: path, dir: directory, appendonly: "yes", save: "" };
    const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]);
    const server = execa("redis-server", args, { reject: false });
    try {
      await new Promise((resolve, reject) => {
        server.stdout.on("data", (text) => /ready to accept connections/i.test(text) && resolve());
        server.then(({ stdout }) => reject(new Error(`Redis did not start: ${stdout}`)));
      });
      return await use({ path });
    } finally {
      server.kill("SIGKILL");
      await server;
    }
  });
}
