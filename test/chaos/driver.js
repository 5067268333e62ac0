import { fork } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { closeSync, mkdirSync, openSync, readdirSync, readFileSync, readSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { writeOldFolder } from "../support/history.js";
import { childrenOf, isAlive, isWorker, processesMarked, signal } from "../support/processes.js";
import { findViolations, parseEffects, violationsOfStore } from "./checks.js";
import { faultsFor, keepersOf, momentOfMove } from "./faults.js";
import { pickWeighted, planJobs, seededRandom } from "./workload.js";

const JOBS_IN_FLIGHT = 120;
const PATIENCE_MS = 60_000;
const DESCRIPTORS_FOR_A_WORKER = 4;
const MIGRATION_STRIKES = 4;
const MOST_DESCRIPTORS = 64;

/**
 * Runs a seeded mix of jobs in `directory` while killing and freezing parts of the system, and resolves to
 * `{ violations, strikes, outcomes }`. `betweenHosts(stateDir)` can plant a fault, to show that the checks see it.
 * With `oldJobs`, the folder begins as one of format 1, and its first hosts are killed as they migrate it.
 */
export async function runChaos(options) {
  const run = new ChaosRun(options);
  try {
    return await run.execute();
  } finally {
    await run.cleanUp();
  }
}

class ChaosRun extends EventEmitter {
  isOpen = false;
  #isOver = false;
  #violations = [];
  #strikes = [];
  #announced = new Map();
  /** Plans by id, from their first submit until they are known to have ended. */
  #inFlight = new Map();
  #acknowledged = new Set();
  #sent = 0;
  #lingering = new Map();
  #unreadEffects = "";
  #oldIds;
  #migrationStrikes;

  constructor({ directory, seed, jobs, faults, launcher, only, betweenHosts, oldJobs }) {
    super();
    Object.assign(this, { directory, faults, only, betweenHosts, stateDir: join(directory, "state") });
    // A thread that is hung before its first answer holds its jobs until the start timeout.
    const limits = { resources: { cpus: 4 }, supervisorThreads: 2, startTimeoutMs: PATIENCE_MS / 2 };
    this.options = { stateDir: this.stateDir, launcher, ...limits };
    this.plans = planJobs(jobs, directory, seededRandom(seed));
    this.random = seededRandom(seed + 1);
    this.#oldIds = oldJobs ? writeOldFolder(this.stateDir, oldJobs) : [];
    this.#migrationStrikes = Array.from({ length: oldJobs ? MIGRATION_STRIKES : 0 }, () => momentOfMove(this.random));
    mkdirSync(join(directory, "tried"));
    writeFileSync(join(directory, "effects"), "");
    this.effectsFd = openSync(join(directory, "effects"), "r");
  }

  async execute() {
    this.#startHost();
    if (this.#oldIds.length > 0) await this.#until(() => this.isOpen, "the migration");
    await this.#strikeAll();
    await this.#until(() => this.#sent === this.plans.length && this.#inFlight.size === 0, "every job to end");
    await this.#until(() => this.isOpen, "a host");
    this.ask("audit");
    const [{ jobs, counts, ...holdings }] = await once(this, "audit");
    await this.#checkNothingIsLeft(holdings);

    const effects = parseEffects(readFileSync(join(this.directory, "effects"), "utf8"));
    const evidence = { effects, strikes: this.#strikes, announced: this.#announced };
    const planned = new Set(this.plans.map(({ id }) => id));
    const tally = (names) =>
      names.reduce((counts, name) => Object.assign(counts, { [name]: (counts[name] ?? 0) + 1 }), {});
    return {
      violations: [
        ...this.#violations,
        ...findViolations(this.plans, jobs, evidence),
        ...violationsOfStore(jobs, counts, this.#oldIds),
      ],
      strikes: tally(this.#strikes.map(({ name }) => name)),
      outcomes: tally(jobs.filter(({ id }) => planned.has(id)).map((info) => info.errorType ?? info.status)),
    };
  }

  async cleanUp() {
    this.#isOver = true;
    this.host.kill("SIGKILL");
    closeSync(this.effectsFd);
    for (const { pid } of processesMarked(this.directory)) signal(pid, "SIGKILL");
  }

  ask(...request) {
    if (!this.isOpen) return;
    if (request[0] === "close" || request[0] === "dieInMove") this.isOpen = false;
    this.host.send(request, () => {});
  }

  struck(name, id) {
    if (name === "killHost") this.isOpen = false;
    return this.#strikes.push({ name, id, at: Date.now() });
  }

  /** Spreads the faults over the jobs: no job is sent too far ahead of the faults, nor a fault ahead of the jobs. */
  async #strikeAll() {
    const all = Object.entries(faultsFor(this, this.random));
    const faults = Object.fromEntries(all.filter(([name]) => this.only?.includes(name) ?? true));
    const underWay = [];
    while (this.#strikes.length < this.faults && this.#violations.length === 0) {
      await this.#until(() => this.#sent >= this.#jobsDue() - JOBS_IN_FLIGHT, "progress");
      await delay(40 * this.random());
      underWay.push(pickWeighted(faults, this.random)[1].strike());
      this.#feed();
    }
    await Promise.all(underWay);
    this.faults = 0;
    this.#feed();
  }

  #jobsDue() {
    return this.plans.length * Math.min(1, (this.#strikes.length + 1) / (this.faults + 1));
  }

  #startHost() {
    if (this.#isOver) return;
    const env = { ...process.env, CHAOS_RUN: this.directory, NODE_EXTRA_CA_CERTS: undefined };
    const options = { cwd: this.directory, env, execArgv: [], serialization: "advanced" };
    const moment = this.#migrationStrikes.pop();
    const args = (moment ? [this.options, moment] : [this.options]).map((value) => JSON.stringify(value));
    this.host = fork(new URL("host.js", import.meta.url), args, options);
    this.host.on("message", ([kind, ...args]) => this.#hear(kind, ...args));
    this.host.once("close", (code) => {
      this.isOpen = false;
      if (code) this.#violations.push(`the host exited with code ${code}`);
      if (this.#isOver || code) return;
      this.betweenHosts?.(this.stateDir);
      setTimeout(() => this.#startHost(), 100 * this.random());
    });
  }

  #hear(kind, subject, status) {
    if (kind === "struck") this.struck(subject);
    else if (kind === "audit") this.emit("audit", subject);
    else if (kind === "open") this.#resume();
    else if (kind === "submitted") this.#acknowledge(subject);
    else this.#ended(subject, status, kind);
  }

  #resume() {
    this.isOpen = !this.host.killed;
    for (const { id, submission } of this.#inFlight.values()) {
      if (this.#acknowledged.has(id)) this.#acknowledge(id);
      else this.ask("submit", submission);
    }
    this.#feed();
  }

  #acknowledge(id) {
    const plan = this.#inFlight.get(id);
    if (!plan) return;
    this.#acknowledged.add(id);
    this.ask("recheck", id);
    if (plan.stopAfterMs !== undefined) setTimeout(() => this.ask("stop", id), plan.stopAfterMs);
  }

  #ended(id, status, how) {
    this.#announced.set(id, [...(this.#announced.get(id) ?? []), { status, how }]);
    this.#inFlight.delete(id);
    this.#acknowledged.delete(id);
    if (/^(stopped|stubborn|overdue)/.test(id)) this.#checkProcessesAreGone(id);
    this.#feed();
  }

  #feed() {
    while (this.isOpen && this.#inFlight.size < JOBS_IN_FLIGHT && this.#sent < this.#jobsDue()) {
      const plan = this.plans[this.#sent++];
      this.#inFlight.set(plan.id, plan);
      this.ask("submit", plan.submission);
    }
  }

  /** At the moment a long-lived job is announced as over, not merely by the end of the run. */
  #checkProcessesAreGone(id) {
    const buffer = Buffer.allocUnsafe(65_536);
    for (let count = 1; count > 0; this.#unreadEffects += buffer.toString("utf8", 0, count))
      count = readSync(this.effectsFd, buffer);
    const lines = this.#unreadEffects.split("\n");
    this.#unreadEffects = lines.pop();
    for (const [, owner, , pid] of lines.map((line) => line.split(" "))) {
      if (/^(stopped|stubborn|overdue)/.test(owner))
        this.#lingering.set(owner, [...(this.#lingering.get(owner) ?? []), pid]);
    }
    const isItsOwn = (pid) => processesMarked(`TROUPE_JOB_ID=${id}\0`).some((row) => row.pid === Number(pid));
    if (this.#lingering.get(id)?.some((pid) => isAlive(pid) && isItsOwn(pid)))
      this.#violations.push(`${id} ended with a process alive`);
    this.#lingering.delete(id);
  }

  async #checkNothingIsLeft({ supervisors, resources, descriptors }) {
    const held = Object.entries(resources).filter(([, { used }]) => used !== 0);
    if (supervisors.length > 0)
      this.#violations.push(`names are still registered: ${supervisors.map(({ name }) => name)}`);
    if (held.length > 0) this.#violations.push(`resources are still held: ${JSON.stringify(held)}`);
    const keepers = () => keepersOf(this.stateDir);
    const counts = [
      descriptors,
      ...keepers().map(({ pid }) =>
        isAlive(pid) ? countDescriptors(pid) - DESCRIPTORS_FOR_A_WORKER * childrenOf(pid).length : 0,
      ),
    ];
    if (counts.some((count) => count > MOST_DESCRIPTORS))
      this.#violations.push(`descriptors are still open: ${counts}`);
    const isTidy = () =>
      keepers().every(({ pid }) =>
        childrenOf(pid).every((child) => isWorker(child) && childrenOf(child.pid).length === 0),
      ) && childrenOf(this.host.pid).every(({ state }) => state !== "Z");
    await this.#until(isTidy, "children and zombies to go");

    this.#isOver = true;
    this.ask("close");
    await this.#until(() => processesMarked(this.directory).length === 0, "every process to go");
  }

  async #until(condition, what) {
    let [lastSize, deadline] = [-1, 0];
    while (!condition()) {
      if (this.#announced.size !== lastSize) [lastSize, deadline] = [this.#announced.size, Date.now() + PATIENCE_MS];
      if (Date.now() > deadline) return void this.#violations.push(`gave up waiting for ${what}`);
      await delay(5);
    }
  }
}

function countDescriptors(pid) {
  try {
    return readdirSync(`/proc/${pid}/fd`).length;
  } catch {
    return 0;
  }
}
