import { constants } from "node:fs";
import { open } from "node:fs/promises";
import { orIf } from "../../../actors/basics/errors.js";
import { PRIVATE_FILE } from "../../system/durable-files.js";

/** A file, or the log of a job, whose file is removed once its bytes are in the history. */
export type LogSource = string | { path: string; fromHistory(): Buffer | undefined };

/** As much of a `FileHandle` as reading a log takes. */
export interface OpenLog {
  read(buffer: Buffer, offset: number, length: number, position: number): Promise<{ bytesRead: number }>;
  stat(): Promise<{ size: number }>;
  close(): Promise<void>;
}

export const pathOfLog = (source: LogSource): string => (typeof source === "string" ? source : source.path);

/** A job that has printed nothing may have no log. A follower creates the file, to have something to watch. */
export async function openLog(source: LogSource, create: boolean): Promise<OpenLog | undefined> {
  const flags = constants.O_RDONLY | (create ? constants.O_CREAT : 0);
  const file = await open(pathOfLog(source), flags, PRIVATE_FILE).catch(orIf(undefined, "ENOENT"));
  let bytes: Buffer | undefined;
  try {
    // Asked second, since the file goes only after the history has it.
    bytes = typeof source === "string" ? undefined : source.fromHistory();
  } catch (error) {
    await file?.close();
    throw error;
  }
  if (!bytes) return file;
  await file?.close();
  return inMemory(bytes);
}

function inMemory(bytes: Buffer): OpenLog {
  return {
    read: async (buffer, offset, length, position) => ({
      bytesRead: bytes.subarray(position, position + length).copy(buffer, offset),
    }),
    stat: async () => ({ size: bytes.length }),
    close: async () => {},
  };
}
