import { closeSync, readdirSync } from "node:fs";
import { HAS_PROC, readProc } from "./process-table.js";

export const O_CLOEXEC = 0o2000000;

/**
 * Closes what the host's own parent left open, such as a wrapper script's lock, which would otherwise be held for as
 * long as this process outlives the host. Node.js marks its own descriptors, and inherited low ones, close-on-exec.
 */
export function closeInheritedDescriptors(above: number): void {
  if (!HAS_PROC) return;
  for (const fd of readdirSync("/proc/self/fd").map(Number)) {
    const flags = fd > above && /^flags:\s+(\d+)/m.exec(readProc(process.pid, `fdinfo/${fd}`))?.[1];
    if (flags && !(Number.parseInt(flags, 8) & O_CLOEXEC)) closeSync(fd);
  }
}
