import { randomUUID } from "node:crypto";
import { createWriteStream } from "node:fs";
import { link, mkdir, rm, utimes } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { codeOf, TroupeError } from "../../actors/errors.js";
import type { Submission } from "../jobs/submission.js";
import { invalidInput } from "../jobs/validation.js";
import { PACKAGE_SCHEME } from "../ray/wire.js";
import type { Backstage } from "../runtime/backstage.js";
import { PRIVATE_DIRECTORY, PRIVATE_FILE, syncDirectory } from "../store/durable-files.js";

export const MAX_PACKAGE_BYTES = 512 * 2 ** 20;

export function packageTooBig(): TroupeError {
  const message = `The package is over the limit of ${MAX_PACKAGE_BYTES / 2 ** 20} MiB. Leave data out with excludes.`;
  return new TroupeError("LIMIT_EXCEEDED", message);
}

/** Uploaded zips and wheels, as files in the state folder. */
export class Packages {
  readonly #directory: string;

  constructor({ folder }: Backstage) {
    this.#directory = join(folder.path, "packages");
  }

  pathOf(name: string, field = "The package's name"): string {
    if (/^\w[\w.+!-]{0,200}\.(zip|whl)$/.test(name)) return join(this.#directory, name);
    throw invalidInput(field, "must name a .zip or .whl file, in up to 200 letters, digits and _ . + ! -");
  }

  /** Puts files' paths in place of the packages that a submission names as `gcs://NAME`. */
  withPaths(submission: Submission): Submission {
    const { runtimeEnv } = submission;
    const pathOf = (uri: string, field: string): string =>
      typeof uri === "string" && uri.startsWith(PACKAGE_SCHEME)
        ? this.pathOf(uri.slice(PACKAGE_SCHEME.length), `runtimeEnv.${field}`)
        : uri;
    if (runtimeEnv?.workingDir) runtimeEnv.workingDir = pathOf(runtimeEnv.workingDir, "workingDir");
    if (Array.isArray(runtimeEnv?.pyModules)) {
      runtimeEnv.pyModules = runtimeEnv.pyModules.map((uri) => pathOf(uri, "pyModules"));
    }
    return submission;
  }

  /** Whether it is here. If so, it stays long enough for the job that is about to name it. */
  async hold(name: string): Promise<boolean> {
    const now = new Date();
    return utimes(this.pathOf(name), now, now).then(
      () => true,
      (error) => (codeOf(error) === "ENOENT" ? false : Promise.reject(error)),
    );
  }

  /** The first upload under a name stands, so nothing changes under a job that is waiting to use it. */
  async add(name: string, body: Readable): Promise<void> {
    const path = this.pathOf(name);
    const partial = join(this.#directory, `${randomUUID()}.part`);
    await mkdir(this.#directory, { recursive: true, mode: PRIVATE_DIRECTORY });
    try {
      await pipeline(limited(body), createWriteStream(partial, { mode: PRIVATE_FILE, flush: true }));
      await link(partial, path).catch((error) =>
        codeOf(error) === "EEXIST" ? this.hold(name) : Promise.reject(error),
      );
      await syncDirectory(this.#directory);
    } finally {
      await rm(partial, { force: true });
    }
  }
}

async function* limited(body: Readable): AsyncGenerator<Buffer> {
  let size = 0;
  // The request outlives a refusal, which still has to be sent over its socket.
  for await (const chunk of body.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    if (size > MAX_PACKAGE_BYTES) throw packageTooBig();
    yield chunk;
  }
}
