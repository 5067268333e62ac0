import { TroupeError } from "../../actors/basics/errors.js";

export const MAX_BATCH_SIZE = 200_000;
/** Of arrays and objects inside each other, in a request's body or a job file. */
export const MAX_NESTING = 100;
/** Of the values in a body or a job file. Each costs tens of bytes of heap, however short its text. */
export const MAX_VALUES = 4_000_000;

export const BATCH_RULE = `A batch holds at most ${MAX_BATCH_SIZE} jobs. Submit it in parts.`;
export const NESTING_RULE = `Lists and objects may be nested at most ${MAX_NESTING} deep. Flatten the data, or pass a file's path.`;
export const VALUES_RULE = `One input holds at most ${MAX_VALUES} values. Submit it in parts, or pass a file's path.`;

export const batchTooBig = (): TroupeError => new TroupeError("LIMIT_EXCEEDED", BATCH_RULE);
