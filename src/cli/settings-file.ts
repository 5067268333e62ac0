import { dirname, resolve } from "node:path";
import * as v from "valibot";
import { fields, parseInput, path as pathSchema } from "../../actors/basics/validation.js";
import type { Executor } from "../jobs/executor.js";
import { optionsSchema, type RuntimeOptions } from "../runtime/options.js";
import { serveOptionsSchema } from "../server/options.js";
import { isMapping } from "./document.js";
import { formatOf, parseDocument } from "./parse-document.js";
import { Source } from "./source.js";
import {
  type Fields,
  knownFields,
  layered,
  type Note,
  noteRefusal,
  type Quantities,
  RESOURCE_QUANTITIES,
  withApiUnits,
  writtenNameOf,
} from "./written-fields.js";

const QUANTITIES: Quantities = {
  resources: RESOURCE_QUANTITIES,
  port: "number",
  maxRunningJobs: "number",
  supervisorThreads: "number",
  actorThreads: "number",
  retention: { maxAge: "Ms", maxCount: "number" },
  maxLog: "Bytes",
  eventLog: { max: "Bytes" },
  startTimeout: "Ms",
  pingTimeout: "Ms",
};

const EXECUTOR_QUANTITIES: Quantities = {
  pollInterval: "Ms",
  missingAfter: "Ms",
  stuckTimeout: "Ms",
  prepareTimeout: "Ms",
};
const EXECUTOR_TYPES = ["slurm", "gridEngine", "kubernetes", "ray"] as const;

const { host, port, allowedHosts } = serveOptionsSchema.entries;
const networkSchema = fields({
  host,
  port,
  allowedHosts,
  tls: v.optional(fields({ cert: pathSchema, key: pathSchema })),
});
const KNOWN = Object.keys({ ...networkSchema.entries, ...optionsSchema.entries })
  .filter((name) => name !== "inspect")
  .map(writtenNameOf);

export interface Settings {
  runtime: RuntimeOptions;
  network: v.InferInput<typeof networkSchema>;
}

/** Reads `createRuntime`'s options and the server's, or throws the mistakes with their places. */
export async function readSettings(path: string): Promise<Settings> {
  const source = await Source.read(path);
  const document = await parseDocument(source, formatOf(path) === "json" ? "json" : "yaml");
  const note: Note = (at, problem) => source.note(document.offsetOf(at), problem);
  const written = document.value ?? {};
  if (!isMapping(written)) note([], "A settings file holds names and their values, such as `port: 8265`.");
  source.throwMistakes();

  const asText = (document.asText ?? {}) as Fields;
  const known = { ...knownFields(written as Fields, KNOWN, note), labels: asText.labels };
  const { host, port, allowedHosts, tls, executors, ...rest } = withApiUnits(known, QUANTITIES, note);
  const runtime: RuntimeOptions = { ...rest, executors: await createExecutors(executors, asText.executors, note) };
  const network: Settings["network"] = layered({ host, port, allowedHosts, tls });
  noteRefusal(written, note, () => parseInput(optionsSchema, runtime, "The settings"));
  noteRefusal(written, note, () => parseInput(networkSchema, network, "The settings"));
  source.throwMistakes();

  const absolute = (relative: string): string => resolve(dirname(path), relative);
  runtime.stateDir &&= absolute(runtime.stateDir);
  network.tls &&= { cert: absolute(network.tls.cert), key: absolute(network.tls.key) };
  if (typeof runtime.eventLog === "object") runtime.eventLog.path &&= absolute(runtime.eventLog.path);
  return { runtime, network };
}

async function createExecutors(
  written: unknown,
  asText: unknown,
  note: Note,
): Promise<Record<string, Executor> | undefined> {
  if (written === undefined) return undefined;
  if (!isMapping(written)) {
    note(["executors"], "executors must give each cluster a name, such as `hpc: { type: slurm }`.");
    return undefined;
  }
  const factories = await import("../clusters/index.js");
  const created = new Map<string, Executor>();
  for (const [name, settings] of Object.entries(written)) {
    const noteHere: Note = (at, problem) => note(["executors", name, ...at], problem);
    const { type, ...options } = isMapping(settings) ? settings : ({} as Fields);
    const chosen = EXECUTOR_TYPES.find((known) => known === type);
    if (chosen === undefined) {
      noteHere(["type"], `An executor's type must be one of ${EXECUTOR_TYPES.join(", ")}.`);
      continue;
    }
    const { labels } = (asText as Record<string, Fields>)[name] as Fields;
    const given = withApiUnits({ ...options, labels }, EXECUTOR_QUANTITIES, noteHere);
    noteRefusal(options, noteHere, () => created.set(name, factories[chosen](layered(given) as never)));
  }
  return Object.fromEntries(created);
}
