import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { execa } from "execa";
import { perSecond, withTempDir } from "./measure.js";

/** Jobs a second through a private pueue daemon, from the first `add` until all have finished. */
export function pueueRate(command, count, slots) {
  return withTempDir(async (directory) => {
    const [config, socket] = [join(directory, "pueue.yml"), join(directory, "socket")];
    const shared = {
      pueue_directory: directory,
      runtime_directory: directory,
      use_unix_socket: true,
      unix_socket_path: socket,
    };
    writeFileSync(config, JSON.stringify({ shared }));
    const daemon = execa("pueued", ["--config", config], { reject: false });
    const pueue = (...args) => execa("pueue", ["--config", config, ...args]);
    const statuses = async () =>
      Object.values(JSON.parse((await pueue("status", "--json")).stdout).tasks).map(
        ({ status }) => status.Done?.result,
      );
    try {
      while (!existsSync(socket) && daemon.exitCode === null) await delay(10);
      await pueue("parallel", String(slots));
      return await perSecond(count, async () => {
        for (let added = 0; added < count; added++) await pueue("add", "--", command);
        // `pueue wait` looks only every two seconds.
        while ((await statuses()).includes(undefined)) await delay(50);
        assert.deepEqual(await statuses(), Array(count).fill("Success"));
      });
    } finally {
      daemon.kill();
      await daemon;
    }
  });
}
