import { constants } from "node:os";
import { getSystemErrorMap } from "node:util";
import koffi from "koffi";
import { O_CLOEXEC } from "./inherited-descriptors.js";
import type { Exit, Invocation } from "./invocation.js";

// These numbers and layouts are those of 64-bit Linux, in glibc and musl alike.
const PR_SET_CHILD_SUBREAPER = 36;
const O_NONBLOCK = 0x800;
const F_SETFL = 4;
const F_SETPIPE_SZ = 1031;
const CLOCK_BOOTTIME = 7;
const TICKS_PER_SECOND = 100;
const WNOHANG = 1;
const SETSIGDEF = 0x04;
const SETSIGMASK = 0x08;
const SETSID = 0x80;
const OPAQUE_STRUCT_BYTES = 512;
const SIGSET_BYTES = 128;
const RUSAGE_LONGS = 18;

const libc = koffi.load(null);
const prctl = libc.func("int prctl(int, unsigned long, unsigned long, unsigned long, unsigned long)");
const posixSpawn = libc.func("int posix_spawn(void*, const char*, void*, void*, const char**, const char**)");
const wait4 = libc.func("int wait4(int, void*, int, void*)");
const pipe2 = libc.func("int pipe2(void*, int)");
const fcntl = libc.func("int fcntl(int, int, int)");
const clockGettime = libc.func("int clock_gettime(int, void*)");
const initActions = libc.func("int posix_spawn_file_actions_init(void*)");
const destroyActions = libc.func("int posix_spawn_file_actions_destroy(void*)");
const addDup2 = libc.func("int posix_spawn_file_actions_adddup2(void*, int, int)");
const addChdir = libc.func("int posix_spawn_file_actions_addchdir_np(void*, const char*)");

// Node.js ignores SIGPIPE, and a job must not inherit that.
const attributes = Buffer.alloc(OPAQUE_STRUCT_BYTES);
libc.func("int posix_spawnattr_init(void*)")(attributes);
libc.func("int posix_spawnattr_setsigdefault(void*, void*)")(attributes, Buffer.alloc(SIGSET_BYTES, 0xff));
libc.func("int posix_spawnattr_setsigmask(void*, void*)")(attributes, Buffer.alloc(SIGSET_BYTES));
libc.func("int posix_spawnattr_setflags(void*, short)")(attributes, SETSIGDEF | SETSIGMASK | SETSID);

const actions = Buffer.alloc(OPAQUE_STRUCT_BYTES);
const result = new Int32Array(new ArrayBuffer(4));
const ends = new Int32Array(new ArrayBuffer(8));
const timespec = new BigInt64Array(new ArrayBuffer(16));
const rusage = new BigInt64Array(RUSAGE_LONGS);
// The first name for a number is the usual one: SIGABRT, not SIGIOT.
const signalNames = new Map(
  Object.entries(constants.signals)
    .map(([name, number]) => [number, name] as const)
    .reverse(),
);

/** From now on, a descendant that loses its parent becomes our child, rather than that of init. */
export function becomeSubreaper(): void {
  if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) !== 0) throw systemError(koffi.errno());
}

let inherited = { env: {}, entries: [] as (readonly [name: string, entry: string])[] };

/** Starts a process without copying this one. Its stdin is ours, which is /dev/null. */
export function spawn(invocation: Invocation): number {
  const { file, argv, cwd, hostEnv, ownEnv, outputFd, extraFds = [] } = invocation;
  if (hostEnv !== inherited.env) {
    const entries = Object.entries(hostEnv).map(([name, value]) => [name, [name, value].join("=")] as const);
    inherited = { env: hostEnv, entries };
  }
  const variables: (string | null)[] = [];
  for (const [name, entry] of inherited.entries) if (!Object.hasOwn(ownEnv, name)) variables.push(entry);
  for (const name in ownEnv) variables.push(`${name}=${ownEnv[name]}`);
  variables.push(null);

  initActions(actions);
  addDup2(actions, 0, 0);
  addDup2(actions, outputFd, 1);
  addDup2(actions, outputFd, 2);
  for (const [index, fd] of extraFds.entries()) addDup2(actions, fd, 3 + index);
  addChdir(actions, cwd);
  const errno: number = posixSpawn(result, file, actions, attributes, [...argv, null], variables);
  destroyActions(actions);

  // As execvp does, give a script that has no #! line to the shell.
  if (errno === constants.errno.ENOEXEC && file !== "/bin/sh") {
    return spawn({ ...invocation, file: "/bin/sh", argv: ["sh", file, ...argv.slice(1)] });
  }
  if (errno !== 0) throw systemError(errno);
  return result[0] as number;
}

export function pipe(): [readFd: number, writeFd: number] {
  if (pipe2(ends, O_CLOEXEC) !== 0) throw systemError(koffi.errno());
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return [ends[0] as number, ends[1] as number];
}

export const enlarge = (fd: number): void => fcntl(fd, F_SETPIPE_SZ, 1024 * 1024);
export const makeBlocking = (fd: number): void => fcntl(fd, F_SETFL, 0);

/** Now, in the unit and on the clock by which /proc gives a process's birth. */
export function ticksSinceBoot(): number {
  clockGettime(CLOCK_BOOTTIME, timespec);
  return Number(timespec[0]) * TICKS_PER_SECOND + Math.floor((Number(timespec[1]) * TICKS_PER_SECOND) / 1e9);
}

/** Collects one child that has ended: the given one, or any. */
export function reap(which = -1): { pid: number; exit: Required<Pick<Exit, "usage">> & Exit } | undefined {
  const pid: number = wait4(which, result, WNOHANG, rusage);
  if (pid <= 0) return undefined;
  const field = (index: number): number => Number(rusage[index]);
  const cpuTimeMs = ((field(0) + field(2)) * 1e6 + field(1) + field(3)) / 1000;
  const usage = { cpuTimeMs, peakMemoryBytes: field(4) * 1024 };
  const status = result[0] as number;
  const signal = status & 0x7f;
  const exit =
    signal === 0 ? { exitCode: status >> 8, usage } : { signal: signalNames.get(signal) ?? `SIG${signal}`, usage };
  return { pid, exit };
}

function systemError(errno: number): Error {
  const [code, description] = getSystemErrorMap().get(-errno) ?? [`errno ${errno}`, "unknown error"];
  return Object.assign(new Error(`${description} (${code})`), { code });
}
