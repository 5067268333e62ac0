import { readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { allProcesses, childrenOf, isWorker, signal } from "../support/processes.js";

/** Until it has called exec, a keeper's child has the keeper's arguments too. */
export function keepersOf(stateDir) {
  const alike = allProcesses().filter(
    ({ command }) => command.includes("dist/launcher.js") && command.includes(`${stateDir}/`),
  );
  return alike.filter(({ parent }) => !alike.some(({ pid }) => pid === parent));
}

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

/** A moment in a move or a migration, as `strikeHistoryCall` takes it. */
export function momentOfMove(random) {
  const [method, when] = [
    ["add", "add", "tidy"],
    ["before", "after", 30 * random()],
  ].map((choices) => choices[Math.floor(random() * choices.length)]);
  return { method, when };
}

/** Each fault tries once, and calls `run.struck` if it found something to strike. Only this run's own processes are. */
export function faultsFor(run, random) {
  const pick = (items) => items[Math.floor(random() * items.length)];
  const freezeMs = () => 10 + 290 * random();

  const onKeeper = (name, strike) => () => {
    const keeper = pick(keepersOf(run.stateDir));
    return keeper && run.struck(name) && strike(keeper.pid);
  };
  const onWorker = (name, strike) => () => {
    const worker = pick(keepersOf(run.stateDir).flatMap(({ pid }) => childrenOf(pid).filter(isWorker)));
    return worker && run.struck(name) && strike(worker.pid);
  };
  const onJob = (name, strike) => () => {
    const launchers = new Set(keepersOf(run.stateDir).map(({ pid }) => pid));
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
    killLauncher: { weight: 4, strike: onKeeper("killLauncher", kill) },
    freezeLauncher: { weight: 3, strike: onKeeper("freezeLauncher", pause) },
    killWorker: { weight: 3, strike: onWorker("killWorker", kill) },
    freezeWorker: { weight: 2, strike: onWorker("freezeWorker", pause) },
    killBoth: {
      weight: 1,
      strike: onKeeper("killLauncher", (pid) => [run.host.kill("SIGKILL"), kill(pid)]),
    },
    killJob: { weight: 6, strike: onJob("killJob", kill) },
    freezeJob: { weight: 4, strike: onJob("freezeJob", pause) },
    killMovingHost: {
      weight: 3,
      strike: () => run.isOpen && run.struck("killMovingHost") && run.ask("dieInMove", momentOfMove(random)),
    },
    killHistoryThread: { weight: 2, strike: () => run.ask("killHistoryThread", momentOfMove(random)) },
    killSupervisor: { weight: 3, strike: () => run.ask("killSupervisor", random()) },
    killThread: { weight: 3, strike: () => run.ask("killThread", random()) },
    freezeThread: { weight: 3, strike: () => run.ask("freezeThread", random(), freezeMs()) },
    hangThread: { weight: 0.2, strike: () => run.ask("freezeThread", random(), 1e9) },
  };
}
