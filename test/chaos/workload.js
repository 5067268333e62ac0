// Each job notes its own start and its own end in one shared file, which is what its record is checked against.
const BEGIN = 'echo "start $TROUPE_JOB_ID $TROUPE_ATTEMPT $$" >> effects';
const endWith = (code) => `echo "end $TROUPE_JOB_ID $TROUPE_ATTEMPT ${code}" >> effects; exit ${code}`;
const STUBBORN = `trap '' TERM; setsid sh -c 'echo "child $TROUPE_JOB_ID $TROUPE_ATTEMPT $$" >> effects; exec sleep 600' & ${BEGIN}; wait`;

/** By name: how common the kind is, what it submits, and whether the driver stops it. */
const COMMANDS = {
  succeeds: { weight: 60, job: () => ({ entrypoint: `${BEGIN}; ${endWith(0)}` }) },
  fails: { weight: 10, job: () => ({ entrypoint: `${BEGIN}; echo oops; ${endWith(3)}` }) },
  slow: {
    weight: 2,
    job: (random) => ({ entrypoint: `${BEGIN}; sleep 0.0${1 + Math.floor(9 * random())}; ${endWith(0)}` }),
  },
  urgent: { weight: 1, job: () => ({ entrypoint: `${BEGIN}; ${endWith(0)}`, priority: 1 }) },
  flaky: {
    weight: 3,
    job: () => ({
      entrypoint: `${BEGIN}; if mkdir "tried/$TROUPE_JOB_ID"; then ${endWith(4)}; fi; ${endWith(0)}`,
      retries: 2,
      retryDelayMs: 30,
    }),
  },
  dependent: {
    weight: 5,
    job: (_random, earlierId) => ({ entrypoint: `${BEGIN}; ${endWith(0)}`, after: earlierId ? [earlierId] : [] }),
  },
  racesItsStop: { weight: 3, isStopped: true, job: () => ({ entrypoint: `${BEGIN}; ${endWith(0)}` }) },
  stopped: { weight: 1, isStopped: true, job: () => ({ entrypoint: `${BEGIN}; sleep 600`, resources: { cpus: 0 } }) },
  stubborn: {
    weight: 0.5,
    isStopped: true,
    job: () => ({ entrypoint: STUBBORN, stopGraceMs: 50, resources: { cpus: 0 } }),
  },
  overdue: {
    weight: 0.5,
    job: () => ({ entrypoint: STUBBORN, timeoutMs: 100, stopGraceMs: 50, resources: { cpus: 0 } }),
  },
};

const call = (exportName, options) => ({
  module: new URL("functions.js", import.meta.url).href,
  exportName,
  ...options,
});

const FUNCTIONS = {
  returns: { weight: 60, job: () => call("returns") },
  throws: { weight: 8, job: () => call("throws", { retries: 1, retryDelayMs: 10 }) },
  waits: { weight: 10, job: (random) => call("waits", { args: [50 * random()], resources: { cpus: 0 } }) },
  followsOn: { weight: 4, job: (_random, earlierId) => call("returns", { after: earlierId ? [earlierId] : [] }) },
  returnsOrStops: { weight: 1, isStopped: true, job: () => call("returns") },
  spins: { weight: 0.15, isStopped: true, job: () => call("spins", { stopGraceMs: 20 }) },
  isolated: { weight: 0.15, job: () => call("returns", { isolation: "process" }) },
};

// Work is handed out ahead only within a run of like jobs, so there are such runs as well as mixed ones.
const MIXES = [COMMANDS, FUNCTIONS, COMMANDS, { ...COMMANDS, ...FUNCTIONS }];
const JOBS_PER_MIX = 125;

/** Mulberry32: small, and the same for a seed everywhere. */
export function seededRandom(seed) {
  let state = seed;
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
}

export function pickWeighted(table, random) {
  const entries = Object.entries(table);
  let roll = random() * entries.reduce((sum, [, { weight }]) => sum + weight, 0);
  for (const entry of entries) {
    roll -= entry[1].weight;
    if (roll < 0) return entry;
  }
  return entries[0];
}

export function planJobs(count, cwd, random) {
  const ids = [];
  return Array.from({ length: count }, (_, index) => {
    const [kind, { job, isStopped }] = pickWeighted(MIXES[Math.floor(index / JOBS_PER_MIX) % MIXES.length], random);
    const id = `${kind}-${index}`;
    const submission = { id, cwd, ...job(random, ids[index - 1 - Math.floor(20 * random())]) };
    ids.push(id);
    return { id, submission, stopAfterMs: isStopped ? 200 * random() : undefined };
  });
}
