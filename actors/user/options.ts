import * as v from "valibot";
import { duration, fields, wholeNumber } from "../basics/validation.js";
import { SUPERVISORS } from "../supervisor/supervisor-ref.js";
import { exportFields } from "../user-code/module-reference.js";

const DEFAULT_NAMESPACE = "default";
export const SYSTEM = "system";

const DEFAULT_CALL_TIMEOUT_MS = 300_000;
const DEFAULT_MAILBOX_LIMIT = 100_000;
const DEFAULT_RESTART_DELAY_MS = 100;
const DEFAULT_STOP_GRACE_MS = 5000;

export interface SpawnOptions {
  /** A file URL, or a path from the working directory. */
  module: string | URL;
  /** The export that is a class or an XState machine. Default: "default". */
  exportName?: string;
  /** For a class's constructor. A machine takes the first as its input. */
  args?: readonly unknown[];
  /** Up to 256 characters. Default: a new one. */
  name?: string;
  /** Default: "default". */
  namespace?: string;
  /** How many calls of a class may be under way at once. Default: 1. */
  maxConcurrency?: number;
  /** How many calls may be unanswered before more are refused. Default: 100,000. */
  mailboxLimit?: number;
  /** Limit on the time from a call to its answer. Default: 300,000. */
  callTimeoutMs?: number;
  /** How often it is restarted after a crash, within `restartPeriodMs`. Default: 0. */
  maxRestarts?: number;
  /** Restarts longer ago than this do not count towards `maxRestarts`. Default: all count. */
  restartPeriodMs?: number;
  /** The wait before a restart, which doubles while crashes follow each other. Default: 100. */
  restartDelayMs?: number;
  /** How long `kill` waits for `onStop`. Default: 5,000. */
  stopGraceMs?: number;
  /** Gives it a thread that no other actor shares. */
  ownThread?: boolean;
  /** With `ownThread`, blocking the thread for this long counts as a crash. Default: it never does. */
  pingTimeoutMs?: number;
}

export interface GetOptions {
  /** Default: "default". */
  namespace?: string;
  /** For calls through this handle. Default: the actor's. */
  callTimeoutMs?: number;
}

const NAME_RULE = "must be a string of 1 to 256 characters, none of them a control character";
const name = v.pipe(v.string(NAME_RULE), v.regex(/^\P{Cc}{1,256}$/u, NAME_RULE));

/** `Infinity` lifts a limit. */
const limit = (schema: v.GenericSchema<number>) => v.lazy((value) => (value === Infinity ? v.number() : schema));

export const spawnSchema = v.pipe(
  fields({
    ...exportFields,
    args: v.optional(v.custom<unknown[]>(Array.isArray, "must be an array of the constructor's arguments")),
    name: v.optional(name),
    namespace: v.optional(
      v.pipe(name, v.notValues([SUPERVISORS, SYSTEM], "is one of the runtime's own; pick another")),
      DEFAULT_NAMESPACE,
    ),
    maxConcurrency: v.optional(limit(wholeNumber(1)), 1),
    mailboxLimit: v.optional(wholeNumber(1, 10_000_000), DEFAULT_MAILBOX_LIMIT),
    callTimeoutMs: v.optional(limit(duration(1)), DEFAULT_CALL_TIMEOUT_MS),
    maxRestarts: v.optional(limit(wholeNumber(0)), 0),
    restartPeriodMs: v.optional(limit(duration(1)), Infinity),
    restartDelayMs: v.optional(wholeNumber(0, 86_400_000), DEFAULT_RESTART_DELAY_MS),
    stopGraceMs: v.optional(wholeNumber(0, 86_400_000), DEFAULT_STOP_GRACE_MS),
    ownThread: v.optional(v.boolean("must be true or false"), false),
    pingTimeoutMs: v.optional(duration(10)),
  }),
  v.forward(
    v.check(
      ({ ownThread, pingTimeoutMs }) => ownThread || pingTimeoutMs === undefined,
      "needs ownThread, since on a shared thread another actor may be the one that blocks",
    ),
    ["pingTimeoutMs"],
  ),
);

export type ActorSettings = v.InferOutput<typeof spawnSchema>;

export const nameSchema = v.string("must be a string");

export const getSchema = fields({
  namespace: v.optional(nameSchema, DEFAULT_NAMESPACE),
  callTimeoutMs: v.optional(limit(duration(1))),
});

export const listSchema = fields({ namespace: v.optional(nameSchema) });
