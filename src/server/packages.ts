import { createHash, randomUUID } from "node:crypto";
import { createWriteStream, existsSync, linkSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { mkdir, rename, rm, utimes } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { codeOf, messageOf, orIf, TroupeError } from "../../actors/basics/errors.js";
import { invalidInput } from "../../actors/basics/validation.js";
import type { Submission } from "../jobs/submission.js";
import { CHECKSUM_PREFIX, checksumNameOf, PACKAGE_SCHEME } from "../protocol/api.js";
import { UPLOADS_FOLDER } from "../store/state-folder.js";
import type { StoredJobs } from "../store/stored-jobs.js";
import { PRIVATE_DIRECTORY, PRIVATE_FILE, syncDirectory } from "../system/durable-files.js";
import { formatSize } from "../system/quantities.js";

export const MAX_PACKAGE_BYTES = 1024 ** 3;
/** How long a package that no job names is kept, from its upload or the last question about it. */
export const PACKAGE_HOLD_MS = 3_600_000;

/** A zip's name comes from its content. A wheel's stays the same when it is built again. */
const isWheel = (name: string): boolean => name.endsWith(".whl");

export function packageTooBig(): TroupeError {
  const message = `The package is over the limit of ${formatSize(MAX_PACKAGE_BYTES)}. Leave data out with excludes.`;
  return new TroupeError("LIMIT_EXCEEDED", message);
}

/** Uploaded zips and wheels, as files in the state folder. No upload changes what a submitted job gets. */
export class Packages {
  readonly #directory: string;
  readonly #jobs: StoredJobs;

  constructor(jobs: StoredJobs) {
    this.#directory = join(jobs.stateDir, UPLOADS_FOLDER);
    this.#jobs = jobs;
  }

  /** Puts paths in place of the `gcs://NAME`s in a submission. A module may be `gcs://NAME/path/inside`. */
  withPaths(submission: Submission): Submission {
    const { runtimeEnv, module } = submission;
    const isUpload = (uri: unknown): uri is string => typeof uri === "string" && uri.startsWith(PACKAGE_SCHEME);
    const pin = (uri: string, field: string) =>
      isUpload(uri) ? this.#pin(uri.slice(PACKAGE_SCHEME.length), field) : uri;
    if (runtimeEnv?.workingDir) runtimeEnv.workingDir = pin(runtimeEnv.workingDir, "runtimeEnv.workingDir");
    if (Array.isArray(runtimeEnv?.pyModules)) {
      runtimeEnv.pyModules = runtimeEnv.pyModules.map((uri) => pin(uri, "runtimeEnv.pyModules"));
    }
    if (isUpload(module)) submission.module = join(this.#directory, module.slice(PACKAGE_SCHEME.length));
    return submission;
  }

  /** Whether a client may skip the upload. If so, the package stays for the job that is about to name it. */
  async hold(name: string): Promise<boolean> {
    const path = this.#pathOf(name);
    if (isWheel(name)) return false;
    return utimes(path, new Date(), new Date()).then(() => true, orIf(false, "ENOENT"));
  }

  /** The first zip under a name stands. */
  async add(name: string, body: Readable): Promise<void> {
    const path = this.#pathOf(name);
    const partial = join(this.#directory, `${randomUUID()}.part`);
    try {
      await mkdir(this.#directory, { recursive: true, mode: PRIVATE_DIRECTORY });
      await pipeline(checked(name, body), createWriteStream(partial, { mode: PRIVATE_FILE, flush: true }));
      await checkIsZip(partial);
      if (!(await this.hold(name))) await rename(partial, path);
      await syncDirectory(this.#directory);
    } catch (cause) {
      if (cause instanceof TroupeError) throw cause;
      const message = `Could not store the package (${codeOf(cause)}). Make room or mend the disk, then try again.`;
      throw new TroupeError("STATE_WRITE_FAILED", message, { cause });
    } finally {
      await rm(partial, { force: true });
    }
  }

  /** Removes what is no longer held and no stored job names. In one go, so that nothing takes hold of it halfway. */
  sweep(): void {
    if (!existsSync(this.#directory)) return;
    const isOld = (name: string) => statSync(join(this.#directory, name)).mtimeMs < Date.now() - PACKAGE_HOLD_MS;
    for (const name of readdirSync(this.#directory).filter(isOld)) {
      const path = join(this.#directory, name);
      if (!this.#jobs.usesPath(path)) rmSync(path, { recursive: true, force: true });
    }
  }

  #pathOf(name: string, field = "The package's name"): string {
    if (/^\w[\w.+!-]{0,199}\.(zip|whl)$/.test(name)) return join(this.#directory, name);
    throw invalidInput(field, "must name a .zip or .whl file, in up to 200 letters, digits and _ . + ! -");
  }

  /** A path that goes on meaning this upload. If there is none, the job fails in its set-up, as it does in Ray. */
  #pin(name: string, field: string): string {
    const path = this.#pathOf(name, field);
    if (!isWheel(name) || !existsSync(path)) return path;
    const folder = join(this.#directory, `wheel-${statSync(path, { bigint: true }).ino}`);
    if (mkdirSync(folder, { recursive: true, mode: PRIVATE_DIRECTORY })) linkSync(path, join(folder, name));
    return join(folder, name);
  }
}

async function* checked(name: string, body: Readable): AsyncGenerator<Buffer> {
  const hash = name.startsWith(CHECKSUM_PREFIX) ? createHash("sha256") : undefined;
  let size = 0;
  // The request outlives a refusal, which still has to be sent over its socket.
  for await (const chunk of body.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    if (size > MAX_PACKAGE_BYTES) throw packageTooBig();
    hash?.update(chunk);
    yield chunk;
  }
  if (hash && checksumNameOf(hash.digest("hex")) !== name) {
    throw invalidInput("The package", "does not match its checksum. If its files were changing, submit again");
  }
}

async function checkIsZip(path: string): Promise<void> {
  const { default: yauzl } = await import("yauzl");
  try {
    (await yauzl.openPromise(path)).close();
  } catch (error) {
    throw invalidInput("The package", `must be a zip (${messageOf(error)})`);
  }
}
