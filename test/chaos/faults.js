import { readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { allProcesses, signal } from "../support/processes.js";

/** Until it has called exec, a keeper's child has the keeper's arguments too. */
function keepersOf(stateDir, role) {
  const alike = allProcesses().filter(
    ({ command }) => command.includes(`dist/${role}.js`) && command.includes(`${stateDir}/`),
  );
  return alike.filter(({ parent }) => !alike.some(({ pid }) => pid === parent));
}

export const allKeepersOf = (stateDir) => ["launcher", "runner"].flatMap((role) => keepersOf(stateDir, role));

function jobIdOf(pid) {
  try {
    return /(?:^|\0)TROUPE_JOB_ID=([^\0]*)/.exec(readFileSync(`/proc/${pid}/environ`, "utf8"))?.[1];
  } catch {
    return undefined;
  }
}

async function freeze(pid, ms) {
  signal(pid, "SIGSTOP");
  await delay(ms);
  signal(pid, "SIGCONT");
}

/** Each fault tries once, and calls `run.struck` if it found something to strike. Only this run's own processes are. */
export function faultsFor(run, random) {
  const pick = (items) => items[Math.floor(random() * items.length)];
  const freezeMs = () => 10 + 290 * random();

  const onKeeper = (name, role, strike) => () => {
    const keeper = pick(keepersOf(run.stateDir, role));
    return keeper && run.struck(name) && strike(keeper.pid);
  };
  const onJob = (name, strike) => () => {
    const launchers = new Set(keepersOf(run.stateDir, "launcher").map(({ pid }) => pid));
    const children = allProcesses().filter(({ parent }) => launchers.has(parent));
    const { pid, id } = pick(children.map(({ pid }) => ({ pid, id: jobIdOf(pid) })).filter(({ id }) => id)) ?? {};
    return pid && run.struck(name, id) && strike(pid);
  };
  const kill = (pid) => signal(pid, "SIGKILL");
  const pause = (pid) => freeze(pid, freezeMs());

  return {
    killHost: { weight: 6, strike: () => run.struck("killHost") && run.host.kill("SIGKILL") },
    closeHost: { weight: 1, strike: () => run.isOpen && run.struck("closeHost") && run.ask("close") },
    freezeHost: { weight: 3, strike: () => run.struck("freezeHost") && pause(run.host.pid) },
    killLauncher: { weight: 4, strike: onKeeper("killLauncher", "launcher", kill) },
    freezeLauncher: { weight: 3, strike: onKeeper("freezeLauncher", "launcher", pause) },
    killRunner: { weight: 3, strike: onKeeper("killRunner", "runner", kill) },
    freezeRunner: { weight: 2, strike: onKeeper("freezeRunner", "runner", pause) },
    killBoth: {
      weight: 1,
      strike: onKeeper("killLauncher", "launcher", (pid) => [run.host.kill("SIGKILL"), kill(pid)]),
    },
    killJob: { weight: 6, strike: onJob("killJob", kill) },
    freezeJob: { weight: 4, strike: onJob("freezeJob", pause) },
    killSupervisor: { weight: 3, strike: () => run.ask("killSupervisor", random()) },
    killThread: { weight: 3, strike: () => run.ask("killThread", random()) },
    freezeThread: { weight: 3, strike: () => run.ask("freezeThread", random(), freezeMs()) },
    hangThread: { weight: 0.2, strike: () => run.ask("freezeThread", random(), 1e9) },
  };
}
