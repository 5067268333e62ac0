import { readdirSync, readFileSync } from "node:fs";

function readProc(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

function describeProcess(pid) {
  const stat = readProc(pid, "stat");
  const [state, parent] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return stat ? { pid: Number(pid), state, parent: Number(parent), command: readProc(pid, "cmdline") } : undefined;
}

export const allProcesses = () =>
  readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) && describeProcess(name)) || []);

export const isAlive = (pid) => !["Z", undefined].includes(describeProcess(pid)?.state);

export const childrenOf = (pid) => allProcesses().filter(({ parent }) => parent === pid);

/** Live processes whose arguments or environment hold a marker that only the calling test knows. */
export function processesMarked(marker) {
  const isMarked = ({ pid, command }) => command.includes(marker) || readProc(pid, "environ").includes(marker);
  return allProcesses().filter((row) => row.pid !== process.pid && row.state !== "Z" && isMarked(row));
}

/** The launchers that serve a state folder. Their arguments name it. */
export const launchersOf = (stateDir) =>
  allProcesses().filter(
    ({ command }) => command.includes("dist/launcher.js") && command.includes(`${stateDir}/launchers/`),
  );

/** A whole argument: until it has called exec, any child of a launcher has the launcher's, which name the worker too. */
export const isWorker = ({ command }) => command.includes("dist/worker.js\0");

/** Signals a process of the calling test's own, which may have gone already. */
export function signal(pid, name) {
  if (!(pid > 1)) throw new Error(`Refusing to signal ${pid}.`);
  try {
    process.kill(pid, name);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}
