import { randomUUID } from "node:crypto";
import { link, mkdir, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { hostname } from "node:os";
import { join } from "node:path";
import { codeOf, NO_ROOM, orIf, TroupeError, warn } from "../../actors/basics/errors.js";
import { PRIVATE_DIRECTORY, PRIVATE_FILE } from "../system/durable-files.js";
import { isListenedAt, listenAt } from "../system/sockets.js";

/**
 * Takes the lock in `lock/`, and resolves to the function that releases it.
 *
 * The owner is whoever listens on the highest-numbered socket in `lock/`. The kernel closes a dead process's socket,
 * so no pid is trusted. Taking over means creating the next number, which only one contender can do.
 */
export async function takeSocketLock(stateDir: string): Promise<() => Promise<void>> {
  const directory = join(stateDir, "lock");
  await mkdir(directory, { recursive: true, mode: PRIVATE_DIRECTORY });
  const pathOf = (name: string | number): string => join(directory, String(name));
  const numbers = (): Promise<number[]> => numbersIn(directory);

  // It listens before it gets its number, so that nobody finds a live owner's socket silent.
  const candidate = pathOf(`new-${randomUUID().slice(0, 8)}`);
  const server = createServer((socket) => socket.destroy()).unref();
  await listenAt(server, candidate);

  const claim = async (): Promise<number> => {
    const highest = Math.max(0, ...(await numbers()));
    if (await isListenedAt(pathOf(highest))) throw await lockedError(stateDir);
    try {
      await link(candidate, pathOf(highest + 1));
    } catch (error) {
      if (codeOf(error) === "EEXIST") return claim();
      throw error;
    }
    // A slow contender can create a number that a later owner has already cleared away.
    return Math.max(...(await numbers())) === highest + 1 ? highest + 1 : claim();
  };

  try {
    const own = await claim();
    const owner = `process ${process.pid} on ${hostname()}, since ${new Date().toISOString()}`;
    // A full disk must not keep out the runtime that would make room.
    await writeFile(pathOf("owner"), owner, { mode: PRIVATE_FILE }).catch(orIf(undefined, ...NO_ROOM));
    await Promise.all((await numbers()).map((number) => number < own && rm(pathOf(number), { force: true })));
    const { ino } = await stat(candidate, { bigint: true });
    const tidy = async (): Promise<void> => {
      // The path may by now lead to another folder, and to another owner's socket.
      if ((await stat(pathOf(own), { bigint: true })).ino !== ino) return;
      // The number stays, as a plain file that backup tools can copy. A socket that nobody listens on does as well.
      await writeFile(candidate, "", { mode: PRIVATE_FILE });
      await rename(candidate, pathOf(own));
    };
    return async () => {
      await tidy().catch((error) => warn("tidy the state folder's lock", error));
      server.close();
    };
  } catch (error) {
    server.close();
    throw error;
  } finally {
    await rm(candidate, { force: true });
  }
}

export async function isSocketLockHeld(stateDir: string): Promise<boolean> {
  const directory = join(stateDir, "lock");
  const numbers = await numbersIn(directory).catch(orIf([], "ENOENT"));
  return isListenedAt(join(directory, String(Math.max(0, ...numbers))));
}

async function numbersIn(directory: string): Promise<number[]> {
  return (await readdir(directory)).map(Number).filter(Number.isInteger);
}

export async function lockedError(stateDir: string): Promise<TroupeError> {
  const owner = await readFile(join(stateDir, "lock", "owner"), "utf8").catch(orIf("", "ENOENT"));
  return new TroupeError(
    "STATE_LOCKED",
    `The state folder ${stateDir} is in use by ${owner || "another runtime"}. Close that runtime, or use another stateDir.`,
  );
}
