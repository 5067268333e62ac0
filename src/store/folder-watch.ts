import { type BigIntStats, closeSync, openSync, statSync } from "node:fs";
import { join } from "node:path";
import { TroupeError } from "../../actors/basics/errors.js";

const OWNER_MAY_WRITE = 0o200n;

type Identity = Pick<BigIntStats, "dev" | "ino">;

/** Something other than its runtime has changed a state folder. */
export class FolderFault extends TroupeError {
  constructor(path: string, whatHappened: string) {
    const remedy = "Nothing more can be stored. Put it back as it was, or close this runtime and open another.";
    super("STATE_WRITE_FAILED", `${path} ${whatHappened} while a runtime had the state folder open. ${remedy}`);
  }
}

export function checkPart(path: string, now: BigIntStats | undefined, before: Identity): void {
  if (!now) throw new FolderFault(path, "was deleted or moved");
  if (now.ino !== before.ino || now.dev !== before.dev) throw new FolderFault(path, "was replaced");
  // An open file can be written whatever its mode has become, and root can write to anything.
  if (!(now.mode & OWNER_MAY_WRITE)) throw new FolderFault(path, "was made read-only");
}

/** Knows the parts of a state folder by their inodes, each from when it first sees it. */
export class FolderWatch {
  readonly #parts: { path: string; identity?: Identity }[];
  readonly #fds: number[] = [];

  constructor(stateDir: string, names: readonly string[]) {
    this.#parts = ["", ...names].map((name) => ({ path: join(stateDir, name) }));
  }

  /** Throws a `FolderFault` unless every part is still there, and may be written to. */
  check(): void {
    for (const part of this.#parts) {
      const now = statSync(part.path, { bigint: true, throwIfNoEntry: false });
      if (now && !part.identity) {
        part.identity = now;
        // Or a new folder could be given the same inode. SQLite holds the files open, and a close would drop its locks.
        if (now.isDirectory()) this.#fds.push(openSync(part.path, "r"));
      }
      if (part.identity) checkPart(part.path, now, part.identity);
    }
  }

  close(): void {
    for (const fd of this.#fds.splice(0)) closeSync(fd);
  }
}
