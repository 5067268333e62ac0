/** A cluster in memory. It is its own adapter, and its jobs do only what they are told. */
export class SimulatedEngine {
  name = "Sim";
  /** By key. */
  jobs = new Map();
  calls = { submit: 0, poll: 0, cancel: 0, cleanUp: 0 };
  isDown = false;
  /** What a job is when it arrives. */
  arrival = { state: "waiting", reason: "its turn" };

  /** The engine's job for a Troupe job's id. */
  job(id) {
    return [...this.jobs.values()].findLast(({ jobId }) => jobId === id);
  }

  async submit({ key, attempt }) {
    this.#answer("submit");
    this.jobs.set(key, { key, jobId: attempt.jobId, now: this.arrival, log: "" });
    return String(this.calls.submit);
  }

  async poll(tasks) {
    this.#answer("poll");
    const answers = new Map();
    for (const { key } of tasks) if (this.jobs.has(key)) answers.set(key, this.jobs.get(key).now);
    return answers;
  }

  async cancel(tasks, { force }) {
    this.#answer("cancel");
    for (const { key } of tasks) {
      const job = this.jobs.get(key);
      if (job && job.now.state !== "ended" && (force || !job.isStubborn))
        job.now = { state: "ended", outcome: { exitCode: 0 }, wasCancelled: true };
    }
  }

  async *readLog({ key }, { offset }) {
    const rest = Buffer.from(this.jobs.get(key)?.log ?? "").subarray(offset);
    if (rest.length > 0) yield rest;
  }

  async cleanUp(key) {
    this.#answer("cleanUp");
    this.jobs.delete(key);
  }

  #answer(call) {
    this.calls[call]++;
    if (this.isDown) throw new Error("no route to the engine");
  }
}

export const RUNNING = { state: "running" };
export const exited = (exitCode) => ({ state: "ended", outcome: { exitCode } });
