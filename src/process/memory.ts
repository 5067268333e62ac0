import { type ProcessRow, readProc } from "./process-table.js";

function bytesAt(label: string, text: string): number {
  const at = text.indexOf(`\n${label}:`);
  return at === -1 ? 0 : Number.parseInt(text.slice(at + label.length + 2), 10) * 1024;
}

/** What the processes hold now, counting shared pages for each, and the most that any one of them has held. Linux only. */
export function sampleMemory(members: readonly ProcessRow[]): { residentBytes: number; largestPeakBytes: number } {
  const statuses = members.map(({ pid }) => readProc(pid, "status"));
  return {
    residentBytes: statuses.reduce((sum, status) => sum + bytesAt("VmRSS", status), 0),
    largestPeakBytes: statuses.reduce((peak, status) => Math.max(peak, bytesAt("VmHWM", status)), 0),
  };
}

/** What the processes hold with shared pages divided among their users. Far slower to read than `sampleMemory`. */
export function proportionalBytes(members: readonly ProcessRow[]): number {
  return members.reduce((sum, { pid }) => sum + bytesAt("Pss", readProc(pid, "smaps_rollup")), 0);
}
