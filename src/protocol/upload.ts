import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, resolve } from "node:path";
import type { Readable } from "node:stream";
import { ZipFile } from "yazl";
import { messageOf, orIf, TroupeError } from "../../actors/basics/errors.js";
import { fields, invalidInput, parseInput } from "../../actors/basics/validation.js";
import type { RuntimeEnv } from "../../machines/job-spec.js";
import { runtimeEnvSchema } from "../jobs/runtime-env.js";
import { type ListedFile, listFiles } from "../system/list-files.js";
import { checksumNameOf, PACKAGE_SCHEME } from "./api.js";
import type { Http } from "./http.js";

const isUri = (path: string): boolean => /^\w+:\/\//.test(path);
const excludesSchema = fields({ runtimeEnv: fields({ excludes: runtimeEnvSchema.entries.excludes }) });

/** Sends a job's folders to a server that cannot see them, unless it has them. Gives `gcs://` URIs in their place. */
export async function uploadRuntimeEnv(
  http: Http,
  { excludes, ...runtimeEnv }: RuntimeEnv,
  cwd: string,
  signal?: AbortSignal,
): Promise<RuntimeEnv> {
  parseInput(excludesSchema, { runtimeEnv: { excludes } }, "The job");
  const send = async (path: string, field: "workingDir" | "pyModules"): Promise<string> => {
    // What is not a path is left for the server to refuse.
    if (typeof path !== "string" || path === "" || isUri(path)) return path;
    try {
      const archive = await archiveOf(resolve(cwd, path), field === "pyModules", { excludes, signal });
      return PACKAGE_SCHEME + (await upload(http, archive, signal));
    } catch (error) {
      if (error instanceof TroupeError || signal?.aborted) throw error;
      throw invalidInput(`runtimeEnv.${field}`, `could not be read: ${messageOf(error)}`);
    }
  };
  const { workingDir, pyModules } = runtimeEnv;
  if (workingDir !== undefined) runtimeEnv.workingDir = await send(workingDir, "workingDir");
  if (Array.isArray(pyModules))
    runtimeEnv.pyModules = await Promise.all(pyModules.map((path) => send(path, "pyModules")));
  return runtimeEnv;
}

interface Archive {
  /** The same bytes each time. */
  read(): Readable;
  /** A wheel's name says what it is, so it is kept. */
  name?: string;
}

/** A module goes under its own name, and a working directory's files at the top. */
async function archiveOf(path: string, isModule: boolean, listing: Parameters<typeof listFiles>[1]): Promise<Archive> {
  const stats = await stat(path);
  const name = basename(path);
  if (stats.isDirectory()) {
    const files = await listFiles(path, listing);
    return { read: () => zip(files, isModule ? `${name}/` : "") };
  }
  if (name.endsWith(".py")) return { read: () => zip([{ kind: "file", path: name, source: path, ...stats }], "") };
  return { read: () => createReadStream(path), name: name.endsWith(".whl") ? name : undefined };
}

/** Uncompressed, which is quickest to hash, and with one time for all, so that only content and modes count. */
function zip(files: readonly ListedFile[], prefix: string): Readable {
  const archive = new ZipFile();
  const output = archive.outputStream as Readable;
  archive.on("error", (error) => output.destroy(error));
  const fixed = { mtime: new Date(2000, 0), forceDosTimestamp: true };
  for (const file of files) {
    if (file.kind === "file") archive.addFile(file.source, prefix + file.path, { ...fixed, compress: false });
    if (file.kind === "directory") archive.addEmptyDirectory(prefix + file.path, fixed);
  }
  archive.end();
  return output;
}

async function upload(http: Http, { read, name: ownName }: Archive, signal: AbortSignal | undefined): Promise<string> {
  const hash = createHash("sha256");
  let size = 0;
  for await (const chunk of read()) {
    signal?.throwIfAborted();
    hash.update(chunk);
    size += chunk.length;
  }
  const name = ownName ?? checksumNameOf(hash.digest("hex"));
  const path = `/api/packages/gcs/${encodeURIComponent(name)}`;
  const isThere = await http.bytes({ path, signal }).catch(orIf(false, "NOT_FOUND"));
  if (!isThere) await http.bytes({ method: "PUT", path, body: read, headers: { "content-length": size }, signal });
  return name;
}
