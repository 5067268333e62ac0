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
    const moved = typeof source === "string" ? undefined : source.fromHistory();
    if (!moved) return file;
    bytes = file ? joined(moved, await file.readFile()) : moved;
  } catch (error) {
    await file?.close();
    throw error;
  }
  await file?.close();
  return inMemory(bytes);
}

/** The file is the one that moved and has yet to go, or a new one with an error that came after the job had ended. */
function joined(moved: Buffer, inFile: Buffer): Buffer {
  return inFile.subarray(0, moved.length).equals(moved) ? inFile : Buffer.concat([moved, inFile]);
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
