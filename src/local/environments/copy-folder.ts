import { constants } from "node:fs";
import { copyFile, mkdir, realpath, symlink } from "node:fs/promises";
import { join } from "node:path";
import { type ListingOptions, listFiles } from "../../system/list-files.js";

// The journal's writes share Node's four file threads with copies, so all jobs together take turns on two of them.
const turns: Promise<unknown>[] = [Promise.resolve(), Promise.resolve()];

/** Copies what `listFiles` finds, with its modes. Resolves to the number of files. */
export async function copyFolder(folder: string, destination: string, options: ListingOptions): Promise<number> {
  // Each copy would hold all the earlier ones, and every job's variables.
  if ((await realpath(folder)) === options.without)
    throw new Error("it is the state folder. Give the runtime a stateDir of its own, which may be inside this one");
  const listed = await listFiles(folder, { ...options, keepInnerLinks: true });
  await mkdir(destination, { recursive: true });
  for (const entry of listed) {
    options.signal?.throwIfAborted();
    const path = join(destination, entry.path);
    if (entry.kind === "directory") await mkdir(path, { mode: entry.mode | 0o700 });
    else if (entry.kind === "link") await symlink(entry.target, path);
  }

  const files = listed.filter((entry) => entry.kind === "file");
  const left = files.values();
  const copyNext = async (_: unknown, thread: number): Promise<void> => {
    for (const { source, path } of left) {
      const copied = turns[thread]?.then(() => {
        options.signal?.throwIfAborted();
        return copyFile(source, join(destination, path), constants.COPYFILE_FICLONE);
      });
      turns[thread] = Promise.allSettled([copied]);
      await copied;
    }
  };
  // All have settled before a failure is passed on, so that nothing writes into a copy that is being removed.
  for (const result of await Promise.allSettled(turns.map(copyNext))) {
    if (result.status === "rejected") throw result.reason;
  }
  return files.length;
}
