import { existsSync } from "node:fs";
import { chmod, mkdir, mkdtemp, readdir, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { messageOf, orIf, TroupeError } from "../../actors/basics/errors.js";
import type { JobRecord } from "../jobs/records.js";
import { PRIVATE_DIRECTORY, PRIVATE_FILE, replaceFile, syncDirectory } from "../system/durable-files.js";
import { lockFolder } from "./folder-lock.js";
import { damageAt, encodeHeader, JOURNAL_FILE } from "./journal-format.js";

/** The folder that a runtime owns. */
export interface StateFolder {
  readonly path: string;
  /** A temporary folder has no journal, and goes when its runtime does. */
  readonly isTemporary: boolean;
  release(): Promise<void>;
}

/** Names a job's files. Ids stay out of paths: they may be long, differ only in case, or be used again. */
export function fileKeyOf(job: JobRecord): string {
  return `${job.seq}-${job.submittedAt.toString(36)}`;
}

export function logPathOf(stateDir: string, job: JobRecord): string {
  return logPathOfKey(stateDir, fileKeyOf(job));
}

export const logPathOfKey = (stateDir: string, fileKey: string): string => `${stateDir}/logs/${fileKey}.log`;

export async function openStateFolder(stateDir: string | undefined): Promise<StateFolder> {
  try {
    return await (stateDir === undefined ? openTemporary() : openDurable(resolve(stateDir)));
  } catch (cause) {
    if (cause instanceof TroupeError) throw cause;
    const message = `Could not open the state folder (${messageOf(cause)}). Set stateDir to a folder that you can write to.`;
    throw new TroupeError("STATE_WRITE_FAILED", message, { cause, field: "stateDir" });
  }
}

async function openTemporary(): Promise<StateFolder> {
  const path = await mkdtemp(resolve(tmpdir(), "troupe-"));
  await mkdir(join(path, "logs"), { mode: PRIVATE_DIRECTORY });
  return { path, isTemporary: true, release: () => rm(path, { recursive: true, force: true }) };
}

async function openDurable(path: string): Promise<StateFolder> {
  const logs = join(path, "logs");
  const firstCreated = await mkdir(path, { recursive: true, mode: PRIVATE_DIRECTORY });
  if (firstCreated) await syncDirectory(dirname(firstCreated));
  // An empty folder was made for us. One that holds other things keeps its mode, and our files are private anyway.
  else if ((await readdir(path)).length === 0)
    await chmod(path, PRIVATE_DIRECTORY).catch(orIf(undefined, "EPERM", "ENOTSUP"));

  await mkdir(logs, { recursive: true, mode: PRIVATE_DIRECTORY });
  const journal = join(path, JOURNAL_FILE);
  const marker = join(path, ".journaled");

  const lock = await lockFolder(path);
  try {
    if (!existsSync(journal)) {
      // History that has gone missing must not pass for an empty store.
      if (existsSync(marker)) throw damageAt(journal, 0);
      await replaceFile(journal, encodeHeader());
    }
    await writeFile(marker, "", { flag: "a", mode: PRIVATE_FILE });
  } catch (error) {
    await lock.release();
    throw error;
  }
  return { path, isTemporary: false, release: () => lock.release() };
}
