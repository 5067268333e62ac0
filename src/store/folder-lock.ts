import { existsSync } from "node:fs";
import { join } from "node:path";
import { isFileLockHeld, MARKER_FILE, takeFileLock } from "./file-lock.js";
import { isSocketLockHeld, lockedError, takeSocketLock } from "./socket-lock.js";

export interface FolderLock {
  release(): Promise<void>;
}

/**
 * Makes this process the one owner of a state folder, by two locks that the kernel drops when it dies. The file lock
 * holds between machines, and without `lock/`. The socket in `lock/` is known to version 0.1, and holds even if the
 * program opens the locked file. `prepare` runs under a lock, and for a new folder before its marker is made.
 */
export async function lockFolder(stateDir: string, prepare?: () => Promise<void>): Promise<FolderLock> {
  let releaseFile: (() => void) | undefined;
  let releaseSocket: (() => Promise<void>) | undefined;
  const lockFile = async (): Promise<void> => {
    releaseFile ??= await takeFileLock(stateDir);
    if (!releaseFile) throw await lockedError(stateDir);
  };
  const release = async (): Promise<void> => {
    await releaseSocket?.();
    releaseFile?.();
  };
  try {
    // First if it can be, since another machine's socket looks dead, and would be cleared away.
    if (existsSync(join(stateDir, MARKER_FILE))) await lockFile();
    releaseSocket = await takeSocketLock(stateDir);
    await prepare?.();
    await lockFile();
  } catch (error) {
    await release();
    throw error;
  }
  return { release };
}

/** Whether a live runtime owns the folder. It changes nothing. */
export async function isFolderHeld(stateDir: string): Promise<boolean> {
  return (await isSocketLockHeld(stateDir)) || isFileLockHeld(stateDir);
}
