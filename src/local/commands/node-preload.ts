import { createHash } from "node:crypto";
import { chmodSync, existsSync, fstatSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { NO_ROOM, unless } from "../../../actors/basics/errors.js";
import { randomName } from "../../../actors/basics/ids.js";
import { PRIVATE_FILE } from "../../system/durable-files.js";
import type { Invocation } from "../../system/processes/invocation.js";
import { presentPathOf } from "../keeper/working-folder.js";

/** Holds the inode of a job's output pipe, by which the preload knows that pipe. */
export const OUTPUT_VARIABLE = "TROUPE_OUTPUT";

/** Root's jobs may become another user, who could not read the state folder. */
const FOLDER_FOR_ROOT = "/var/run/troupe";

/** Has every Node.js program of a job write its output as it would to a file. `entries/blocking-output` says why. */
export class NodePreload {
  readonly #source: Buffer;
  readonly #name: string;
  readonly #keeperDirectory: string;
  #path = "";

  constructor(sourcePath: string, keeperDirectory: string) {
    this.#source = readFileSync(sourcePath);
    this.#name = `blocking-output-${createHash("sha256").update(this.#source).digest("hex").slice(0, 8)}.cjs`;
    this.#keeperDirectory = keeperDirectory;
  }

  /** Sets the variables in `ownEnv`. Throws if the file cannot be written. */
  addTo({ argv, ownEnv, hostEnv }: Invocation, outputFd: number): void {
    const options = ownEnv.NODE_OPTIONS ?? hostEnv.NODE_OPTIONS ?? "";
    ownEnv[OUTPUT_VARIABLE] = String(fstatSync(outputFd).ino);
    // Under its permission model, Node.js would refuse to read the file, and so to start.
    if ([options, ...argv].some((words) => /--(experimental-)?permission(\s|$)/.test(words))) return;
    if (!existsSync(this.#path)) this.#path = this.#copy();
    const flag = `--require ${JSON.stringify(this.#path)}`;
    ownEnv.NODE_OPTIONS = options.includes(flag) ? options : `${flag} ${options}`.trimEnd();
  }

  /** A copy, since a job may outlive the installed package. */
  #copy(): string {
    const forRoot =
      process.geteuid?.() === 0 && unless(["EROFS", "EACCES", "EPERM", ...NO_ROOM], () => this.#copyForRoot());
    return forRoot || this.#copyTo(presentPathOf(this.#keeperDirectory), PRIVATE_FILE);
  }

  #copyForRoot(): string {
    mkdirSync(FOLDER_FOR_ROOT, { recursive: true });
    chmodSync(FOLDER_FOR_ROOT, 0o755);
    return this.#copyTo(FOLDER_FOR_ROOT, 0o644);
  }

  #copyTo(folder: string, mode: number): string {
    const path = join(folder, this.#name);
    if (existsSync(path)) return path;
    const draft = `${path}.${randomName(8)}`;
    writeFileSync(draft, this.#source);
    chmodSync(draft, mode);
    renameSync(draft, path);
    return path;
  }
}
