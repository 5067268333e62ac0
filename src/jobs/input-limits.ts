export const MAX_BATCH_SIZE = 200_000;
/** Of lists and objects inside each other, in a request's body or a file. */
export const MAX_NESTING = 100;

export const BATCH_RULE = `A batch holds at most ${MAX_BATCH_SIZE} jobs. Submit it in parts.`;
export const NESTING_RULE = `Lists and objects may be nested at most ${MAX_NESTING} deep. Flatten the data, or pass a file's path.`;

/** A parser needs far more memory for each of these than their text takes. */
export const countRule = (most: number, things: string): string =>
  `It holds over ${most} ${things}. Submit it in parts, or pass large data as a file's path.`;

/** Where a text passes a limit, and the rule that it breaks. */
export interface Excess {
  offset: number;
  rule: string;
}
