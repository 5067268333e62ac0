import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { randomName } from "../../actors/basics/ids.js";
import { HAS_PROC } from "../system/processes/process-table.js";

let bootPrefix: string | undefined;

function prefixOfThisBoot(): string {
  bootPrefix ??= `t${readBootId().toLowerCase().slice(0, 8)}`;
  return bootPrefix;
}

function readBootId(): string {
  return HAS_PROC
    ? readFileSync("/proc/sys/kernel/random/boot_id", "latin1")
    : execFileSync("/usr/sbin/sysctl", ["-n", "kern.bootsessionuuid"], { encoding: "latin1" });
}

/** Makes attempts' tokens: which boot of the machine, a random part for the runtime, and a count. */
export function createTokenMaker(): () => string {
  const prefix = prefixOfThisBoot() + randomName(9);
  let count = 0;
  return () => prefix + (count++).toString(36).padStart(7, "0");
}

/** Only within one boot do pids and unsynced notes mean anything. */
export function isFromThisBoot(token: string): boolean {
  return token.startsWith(prefixOfThisBoot());
}
