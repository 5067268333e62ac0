import { DEFAULT_CPUS, type Resources } from "../../../machines/job-spec.js";

/** Counts are kept in whole ten-thousandths, as in Ray, so that fractions add up exactly. */
export const UNITS_PER_COUNT = 10_000;

export type Amount = readonly [resource: string, units: number];

/** What a job holds while it runs. */
export interface Demand {
  readonly amounts: readonly Amount[];
  readonly gpuUnits: number;
  /** Equal for equal demands. */
  readonly key: string;
  /** Equal for demands within about a quarter of each other. There are few of these, however varied the jobs. */
  readonly sizeClass: string;
}

const isBytes = (resource: string): boolean => resource === "memoryBytes" || resource === "diskBytes";

export function unitsOf(resource: string, amount: number): number {
  return isBytes(resource) ? amount : Math.round(amount * UNITS_PER_COUNT);
}

export function amountOf(resource: string, units: number): number {
  return isBytes(resource) ? units : units / UNITS_PER_COUNT;
}

/** Resources under the names that messages use: `cpus`, `custom.licences`. */
export function amountsOf({ custom = {}, ...standard }: Resources): Amount[] {
  const named = [
    ...Object.entries(standard),
    ...Object.entries(custom).map(([name, n]) => [`custom.${name}`, n] as const),
  ];
  return named.flatMap(([resource, amount]) => (amount ? [[resource, unitsOf(resource, amount)] as const] : []));
}

// Jobs come in runs of one size, which can then share one demand.
const latest = new Map<string, { resources: Resources | undefined; demand: Demand }>();

/** `slots` is the resource that bounds how many jobs the executor has at once. Each job takes one. */
export function demandFor(slots: string, resources: Resources | undefined): Demand {
  const known = latest.get(slots);
  if (known && areSurelyEqual(known.resources, resources)) return known.demand;
  const demand = workOutDemand(slots, resources);
  latest.set(slots, { resources, demand });
  return demand;
}

function areSurelyEqual(a: Resources | undefined, b: Resources | undefined): boolean {
  if (!a || !b) return a === b;
  return (
    a.cpus === b.cpus &&
    a.gpus === b.gpus &&
    a.memoryBytes === b.memoryBytes &&
    a.diskBytes === b.diskBytes &&
    a.custom === b.custom
  );
}

function workOutDemand(slots: string, resources: Resources | undefined): Demand {
  const asked = resources ? amountsOf({ ...resources, cpus: resources.cpus ?? DEFAULT_CPUS }) : [];
  const amounts: Amount[] = [[slots, UNITS_PER_COUNT], ...asked];
  return {
    amounts,
    gpuUnits: unitsOf("gpus", resources?.gpus ?? 0),
    key: JSON.stringify(amounts),
    sizeClass: JSON.stringify(amounts.map(([resource, units]) => [resource, magnitudeOf(resource, units)])),
  };
}

function magnitudeOf(resource: string, units: number): number {
  const stepsPerDoubling = isBytes(resource) ? 1 : 4;
  return Math.floor(Math.log2(amountOf(resource, units)) * stepsPerDoubling);
}
