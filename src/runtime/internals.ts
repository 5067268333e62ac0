import type { RuntimeCore } from "./core.js";

/** What the server and the command line use of a runtime, beyond the public API. */
export type RuntimeInternals = Pick<RuntimeCore, "folder" | "storage" | "holdQueue" | "admitUnlessPaused">;

/** The key of a runtime's `RuntimeInternals`. */
export const INTERNALS = Symbol("internals");
