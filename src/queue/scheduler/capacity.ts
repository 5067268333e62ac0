import { readdirSync, readFileSync, statfsSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { dirname, join, relative } from "node:path";
import { NO_SUCH_PATH, unless } from "../../../actors/basics/errors.js";
import { invalidInput } from "../../../actors/basics/validation.js";
import type { Resources } from "../../../machines/job-spec.js";

export interface Capacity {
  resources: Resources;
  /** What `CUDA_VISIBLE_DEVICES` calls each of the GPUs, if the host was given only some. */
  gpuNames: string[] | undefined;
}

/** What jobs may take: what was chosen, and for the rest what this machine offers. `root` holds /proc, /sys and /dev. */
export function detectCapacity(chosen: Resources, stateDir: string, root = "/"): Capacity {
  const gpuNames = visibleGpus();
  if (gpuNames && (chosen.gpus ?? 0) > gpuNames.length) {
    const problem = `is ${chosen.gpus}, and CUDA_VISIBLE_DEVICES allows this program ${gpuNames.length}`;
    throw invalidInput("resources.gpus", `${problem}. Lower the one, or unset the other`);
  }
  const resources = {
    cpus: chosen.cpus ?? countCpus(root),
    gpus: chosen.gpus ?? Math.min(countGpus(root), gpuNames?.length ?? Number.POSITIVE_INFINITY),
    memoryBytes: chosen.memoryBytes ?? Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY),
    diskBytes: chosen.diskBytes ?? freeDiskBytes(stateDir),
    custom: chosen.custom,
  };
  return { resources, gpuNames };
}

/** CUDA takes the list to end at the first entry that names no device, such as -1. */
function visibleGpus(): string[] | undefined {
  const names = process.env.CUDA_VISIBLE_DEVICES?.split(",").map((name) => name.trim());
  const end = names?.findIndex((name) => !/^(\d+$|GPU-|MIG-)/.test(name));
  return end === -1 ? names : names?.slice(0, end);
}

/** A container has device files for just the GPUs that it was given, and no slow tool has to be asked. */
function countGpus(root: string): number {
  return (unless(UNTOLD, () => readdirSync(join(root, "dev"))) ?? []).filter((name) => /^nvidia\d+$/.test(name)).length;
}

function freeDiskBytes(path: string): number {
  const { bavail = 0, bsize = 0 } = unless(UNTOLD, () => statfsSync(path)) ?? {};
  return bavail * bsize;
}

function countCpus(root: string): number {
  // Some versions of Node.js count a quota into availableParallelism(), rounded down.
  const allowed = /^Cpus_allowed_list:\s*(\S+)/m.exec(read(root, "proc/self/status"))?.[1];
  if (!allowed) return availableParallelism();
  const online = cpusIn(read(root, "sys/devices/system/cpu/online") || allowed);
  const usable = [...cpusIn(allowed)].filter((cpu) => online.has(cpu));
  return Math.ceil(Math.min(usable.length, ...cpuGroupsOf(root).map(quotaOf)));
}

/** Reads a list such as "0-3,8". */
function cpusIn(list: string): Set<number> {
  const ranges = list.split(",").map((range) => range.split("-").map(Number));
  return new Set(
    ranges.flatMap(([first = 0, last = first]) => Array.from({ length: last - first + 1 }, (_, i) => first + i)),
  );
}

/** The folders of this process's control group and of those above it, any of which may set a quota. */
function cpuGroupsOf(root: string): string[] {
  const memberships = read(root, "proc/self/cgroup");
  const v1 = /^\d+:(?:[^:]*,)?cpu(?:,[^:]*)?:(.*)$/m.exec(memberships)?.[1];
  const group = v1 ?? /^0::(.*)$/m.exec(memberships)?.[1];
  const isItsMount = v1 === undefined ? / - cgroup2 / : / - cgroup \S+ (\S*,)?cpu(,|$)/;
  const mount = read(root, "proc/self/mountinfo")
    .split("\n")
    .findLast((line) => isItsMount.test(line));
  const [, , , mountedGroup, mountPoint] = mount?.split(" ") ?? [];
  if (!group || !mountedGroup || !mountPoint) return [];

  const below = relative(mountedGroup, group);
  const folders = [join(root, mountPoint)];
  if (!below.startsWith(".."))
    for (let at = below || "."; at !== "."; at = dirname(at)) folders.push(join(root, mountPoint, at));
  return folders;
}

function quotaOf(group: string): number {
  const [quota, period] = (
    read(group, "cpu.max") || `${read(group, "cpu.cfs_quota_us")} ${read(group, "cpu.cfs_period_us")}`
  ).split(" ");
  const cpus = Number(quota) / Number(period);
  return cpus > 0 ? cpus : Number.POSITIVE_INFINITY;
}

/** What a system does not tell, it is taken not to have. */
const UNTOLD = [...NO_SUCH_PATH, "ENOSYS", "ENODEV", "EINVAL"];

const read = (folder: string, file: string): string =>
  unless(UNTOLD, () => readFileSync(join(folder, file), "utf8").trim()) ?? "";
