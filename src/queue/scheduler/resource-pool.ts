import { type Amount, amountOf, type Demand, UNITS_PER_COUNT } from "./demand.js";

export interface ResourceUse {
  total: number;
  used: number;
}

/** What there is of each resource and what is free. GPUs are also tracked by device. */
export class ResourcePool {
  readonly #total: Map<string, number>;
  readonly #free: Map<string, number>;
  readonly #freeOnGpu: number[];

  constructor(capacity: readonly Amount[]) {
    this.#total = new Map(capacity);
    this.#free = new Map(capacity);
    const gpuUnits = this.#total.get("gpus") ?? 0;
    this.#freeOnGpu = new Array(Math.ceil(gpuUnits / UNITS_PER_COUNT)).fill(Math.min(gpuUnits, UNITS_PER_COUNT));
  }

  /** Whether the demand is free, even with `reserved` set aside. */
  fits(demand: Demand, reserved?: ReadonlyMap<string, number>): boolean {
    for (const [resource, units] of demand.amounts) {
      if (units > (this.#free.get(resource) ?? 0) - (reserved?.get(resource) ?? 0)) return false;
    }
    return demand.gpuUnits === 0 || this.#chooseGpus(demand, reserved?.get("gpus")) !== undefined;
  }

  /** Returns the GPUs taken. An adopted job names its own, and takes its demand whether or not that fits. */
  take(demand: Demand, adoptedGpus?: number[] | null): number[] | null {
    const gpus = demand.gpuUnits === 0 ? null : (adoptedGpus ?? this.#chooseGpus(demand) ?? null);
    this.#add(demand, gpus, -1);
    return gpus;
  }

  give(demand: Demand, gpus: number[] | null): void {
    this.#add(demand, gpus, 1);
  }

  /** Why the demand can never fit, if so. */
  whyNever({ amounts }: Demand): string | undefined {
    const excess = amounts.find(([resource, units]) => units > (this.#total.get(resource) ?? 0));
    if (!excess) return undefined;
    const [resource, units] = excess;
    const numbers = `${amountOf(resource, units)} ${resource}, and this runtime has ${this.use(resource).total}`;
    return `it asks for ${numbers}. Ask for less, or raise the runtime's resources.`;
  }

  /** What the demand lacks right now, in words. */
  shortfalls(demand: Demand): string[] {
    return demand.amounts.flatMap(([resource, units]) => {
      const free = Math.max(0, this.#free.get(resource) ?? 0);
      const have = `${amountOf(resource, free)} of ${this.use(resource).total} free`;
      if (resource === "gpus" && units <= free && !this.#chooseGpus(demand))
        return `${amountOf(resource, units)} gpus (${have}, but in pieces)`;
      return units > free ? `${amountOf(resource, units)} ${resource} (${have})` : [];
    });
  }

  use(resource: string): ResourceUse {
    const total = this.#total.get(resource) ?? 0;
    return { total: amountOf(resource, total), used: amountOf(resource, total - (this.#free.get(resource) ?? 0)) };
  }

  uses(): Record<string, ResourceUse> {
    return Object.fromEntries([...this.#total.keys()].map((resource) => [resource, this.use(resource)]));
  }

  #add(demand: Demand, gpus: number[] | null, sign: 1 | -1): void {
    for (const [resource, units] of demand.amounts)
      this.#free.set(resource, (this.#free.get(resource) ?? 0) + sign * units);
    for (const gpu of gpus ?? []) {
      const free = this.#freeOnGpu[gpu];
      if (free !== undefined) this.#freeOnGpu[gpu] = free + sign * Math.min(demand.gpuUnits, UNITS_PER_COUNT);
    }
  }

  /**
   * A fraction goes to the fullest device with room, which keeps whole devices for the jobs that need them. A
   * reservation sets aside the emptiest devices whole: pieces of several add up to nothing that a job can use.
   */
  #chooseGpus({ gpuUnits }: Demand, reservedUnits = 0): number[] | undefined {
    const count = Math.ceil(gpuUnits / UNITS_PER_COUNT);
    const roomy = [...this.#freeOnGpu.entries()].filter(([, free]) => free >= Math.min(gpuUnits, UNITS_PER_COUNT));
    if (roomy.length < count + Math.ceil(reservedUnits / UNITS_PER_COUNT)) return undefined;
    return roomy
      .sort(([, a], [, b]) => a - b)
      .slice(0, count)
      .map(([gpu]) => gpu);
  }
}
