import { execFile } from "node:child_process";
import { rm } from "node:fs/promises";
import { promisify } from "node:util";
import { codeOf } from "../../actors/basics/errors.js";

/** Removes a folder, even if a job has left read-only folders in it, as Go's and Bazel's caches do. */
export async function removeTree(path: string): Promise<void> {
  const remove = (): Promise<void> => rm(path, { recursive: true, force: true, maxRetries: 3 });
  await remove().catch(async (error) => {
    if (codeOf(error) !== "EACCES") throw error;
    await promisify(execFile)("chmod", ["-R", "u+rwX", path]);
    await remove();
  });
}
