import { dirname, resolve } from "node:path";
import { findCycle } from "../jobs/cycles.js";
import { BATCH_RULE, MAX_BATCH_SIZE } from "../jobs/input-limits.js";
import { parseSubmission, type Submission } from "../jobs/submission.js";
import { type Document, type Format, isMapping, type Path } from "./document.js";
import { FUNCTION_FIELDS, JobTranslator } from "./job-fields.js";
import { formatOf, parseDocument } from "./parse-document.js";
import { Source } from "./source.js";
import { type Fields, knownFields, layered, type Note, noteRefusal } from "./written-fields.js";

export interface JobFileOptions {
  format?: Format;
  /** Fields that every job gets, whatever the file says. */
  overrides: Fields;
  /** Put before the file's own ids, so that one file can run twice in one state folder. */
  idPrefix?: string;
  /** Whether a job outside the file has this id. */
  isStored?(id: string): Promise<boolean>;
}

interface Entry {
  path: Path;
  job: Fields & { id?: string; after?: string[] };
}

const SHAPE = "A job file is a list of jobs, or has them under `jobs`.";

/** Resolves to the file's jobs, or throws all of its mistakes, each with its place. */
export async function readJobFile(path: string, options: JobFileOptions): Promise<Submission[]> {
  const source = await Source.read(path);
  const document = await parseDocument(source, options.format ?? formatOf(path));
  const note: Note = (at, problem) => source.note(document.offsetOf(at), problem);
  const directory = /^(-$|\/dev\/|\/proc\/)/.test(path) ? process.cwd() : resolve(dirname(path));

  const { entries, ids } = await readEntries(document, directory, options.overrides, note);
  await checkIds(entries, ids, options, note);
  source.throwMistakes();

  const prefixed = (id: string): string => (ids.has(id) ? (options.idPrefix ?? "") + id : id);
  return entries.map(({ job }) => {
    const after = [...(job.after ?? []).map(prefixed), ...((options.overrides.after as string[]) ?? [])];
    return layered(job, { id: job.id && prefixed(job.id), after: after.length > 0 ? after : undefined });
  }) as unknown as Submission[];
}

/** The sound jobs, and the ids of all, so that one mistake is not reported again by each job that comes after it. */
async function readEntries(document: Document, directory: string, overrides: Fields, note: Note) {
  const translator = new JobTranslator(directory);
  const entries: Entry[] = [];
  const ids = new Set<string>();
  const at = (root: unknown, path: Path): unknown => path.reduce((inner, step) => (inner as Fields)[step], root);

  /** Undefined for a job with a mistake. */
  const read = async (path: Path, complete: (own: Fields) => Fields): Promise<Fields | undefined> => {
    const asFields = (value: unknown): Fields => (isMapping(value) ? value : { entrypoint: value });
    const written = asFields(at(document.value, path));
    let isSound = true;
    const noteHere: Note = (inner, problem) => {
      isSound = false;
      note([...path, ...inner], problem);
    };
    const own = await translator.translate(written, asFields(at(document.asText, path)), noteHere);
    if (typeof own.id === "string") ids.add(own.id);
    // A misspelt field has been reported, and that it is also missing is no news.
    const stand = isSound || own.module ? {} : { entrypoint: "true" };
    noteRefusal(written, noteHere, () => parseSubmission(layered(stand, complete(own))));
    return isSound ? own : undefined;
  };

  const top = document.value;
  const jobsPath = isMapping(top) ? ["jobs"] : [];
  const jobs = at(top, jobsPath);
  let defaults: Fields = {};
  if (isMapping(top)) {
    // As in Compose, a key that begins with x- is a place for YAML anchors.
    const own = Object.fromEntries(Object.entries(top).filter(([name]) => !name.startsWith("x-")));
    if (jobs !== undefined) knownFields(own, ["jobs", "defaults"], note);
    if (isMapping(top.defaults)) {
      defaults = (await read(["defaults"], (own) => layered(own.module ? {} : { entrypoint: "true" }, own))) ?? {};
      if (defaults.id !== undefined) note(["defaults", "id"], "Jobs cannot share an id.");
    } else if (top.defaults != null) {
      note(["defaults"], "defaults must hold the fields that the jobs share.");
    }
  }
  if (!Array.isArray(jobs) && !isMapping(jobs)) {
    note(jobsPath, SHAPE);
    return { entries, ids };
  }

  const keys = Object.keys(jobs);
  if (keys.length > MAX_BATCH_SIZE) note(jobsPath, BATCH_RULE);

  for (const key of keys.length > MAX_BATCH_SIZE ? [] : keys) {
    const path = [...jobsPath, key];
    const id = isMapping(jobs) ? key : undefined;
    if (id !== undefined) ids.add(id);
    let job: Fields = {};
    const own = await read(path, (own) => {
      const inherited = layered(defaults);
      // The defaults of a file that has both kinds of job apply to those that they fit.
      for (const name of own.entrypoint ? FUNCTION_FIELDS : own.module ? ["entrypoint"] : []) delete inherited[name];
      job = layered({ defaultCwd: directory }, inherited, own, { ...overrides, after: undefined }, { id });
      return job;
    });
    if (id !== undefined && own?.id !== undefined) note([...path, "id"], "The key above is already this job's id.");
    if (own) entries.push({ path, job });
  }
  return { entries, ids };
}

async function checkIds(entries: Entry[], ids: Set<string>, options: JobFileOptions, note: Note): Promise<void> {
  const { isStored } = options;
  const byId = new Map<string, Entry>();
  for (const entry of entries) {
    const { id, after = [] } = entry.job;
    if (id !== undefined && byId.has(id))
      note([...entry.path, "id"], `An earlier job has the id ${JSON.stringify(id)}.`);
    else if (id !== undefined) byId.set(id, entry);
    for (const [index, other] of after.entries()) {
      if (!ids.has(other) && !(await isStored?.(other)))
        note([...entry.path, "after", index], `after names ${JSON.stringify(other)}, and there is no such job.`);
    }
  }

  const cycle = findCycle(new Map([...byId].map(([id, { job }]) => [id, job.after ?? []])));
  if (cycle) {
    const shown = cycle.length > 10 ? [...cycle.slice(0, 9), "...", cycle[0]] : cycle;
    const { path } = byId.get(cycle[0] as string) as Entry;
    note([...path, "after"], `These jobs wait for each other, so none could start: ${shown.join(" -> ")}.`);
  }
}
