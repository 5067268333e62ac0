import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { readEnvFile } from "../../src/cli/env-file.ts";
import { readJobFile } from "../../src/cli/job-file.ts";
import { readSettings } from "../../src/cli/settings-file.ts";
import { formatAge, formatDuration, formatSize, parseDuration, parseSize } from "../../src/system/quantities.ts";
import { newUser, SAVED_AS } from "./support.js";

const readJobs = (path, options) => readJobFile(path, { overrides: {}, ...options });

async function mistakesIn(name, content, read = readJobs) {
  const { write, home } = newUser();
  const error = await read(write(name, content)).then(
    () => expect.fail("The file was accepted."),
    (thrown) => thrown,
  );
  return (error.problems ?? expect.fail(error.stack)).map((problem) => problem.replaceAll(`${home}/`, ""));
}

describe("a file gives the same result however it was saved", () => {
  const jobs = [{ entrypoint: "echo café" }, { entrypoint: "echo a \\\n  b" }];
  const samples = {
    "jobs.yaml": "# Two jobs\njobs:\n  - echo café  \n\n  - entrypoint: |-\n      echo a \\\n        b\n",
    "jobs.json": '// Two jobs\n[\n\t"echo café",\n\t{ "entrypoint": "echo a \\\\\\n  b", },\n]\n',
    "jobs.txt": "# Two jobs \\\n  echo café \t\n\n  # More\necho a \\\n  b\n",
  };

  test.each(Object.entries(SAVED_AS))("%s", async (_name, save) => {
    const { write, home } = newUser();
    for (const [name, text] of Object.entries(samples))
      expect(await readJobs(write(name, save(text)))).toEqual(jobs.map((job) => ({ ...job, defaultCwd: home })));
    const env = write(".env", save('A=café\n\n# Note\nB="two\nlines"\nC=last\n'));
    expect(await readEnvFile(env)).toEqual({ A: "café", B: "two\nlines", C: "last" });
  });

  test("or says that it is not UTF-8, and where", async () => {
    expect(await mistakesIn("jobs.txt", Buffer.from("true\necho café\n", "latin1"))).toEqual([
      "jobs.txt:2:9: This is not UTF-8 text. Save the file as UTF-8.",
    ]);
    expect(await mistakesIn("jobs.txt", Buffer.from("true\n", "utf16le"))).toEqual([
      expect.stringMatching(/^jobs.txt:1:2: .*UTF-8/),
    ]);
  });
});

describe("job files", () => {
  test("join defaults, a job's own fields and flags, with paths from the file's folder", async () => {
    const { write, home } = newUser();
    write("ci/.env", "A=file\nB=file\nC=file\n");
    const path = write(
      "ci/jobs.yaml",
      `
      x-big: &big { resources: { cpus: 2, memory: 1.5GB } }
      defaults: { envFile: .env, timeout: 1h30m, priority: "-1", retries: 1, resources: { disk: 1KB } }
      jobs:
        fetch: ./fetch
        build:
          <<: *big
          entrypoint: [make, -j, 02]
          cwd: ../app
          after: fetch
          env: { B: 1.10, C: true }
          timeoutMs: 5
          priority:
        resize: { module: ./images.js, exportName: resize, args: [640, true], after: [build] }`,
    );
    write("ci/images.js", "");

    const [fetch, build, resize] = await readJobs(path, {
      idPrefix: "v2-",
      overrides: { retries: 3, runtimeEnv: { envVars: { C: "flag" } } },
    });

    expect(fetch).toMatchObject({
      id: "v2-fetch",
      entrypoint: "./fetch",
      defaultCwd: join(home, "ci"),
      timeoutMs: 5_400_000,
    });
    expect(build).toEqual({
      id: "v2-build",
      entrypoint: ["make", "-j", "02"],
      cwd: join(home, "app"),
      defaultCwd: join(home, "ci"),
      after: ["v2-fetch"],
      runtimeEnv: { envVars: { A: "file", B: "1.10", C: "flag" } },
      resources: { cpus: 2, memoryBytes: 1.5 * 2 ** 30, diskBytes: 1024 },
      timeoutMs: 5,
      priority: -1,
      retries: 3,
    });
    expect(resize).toMatchObject({ module: "./images.js", exportName: "resize", args: [640, true] });
  });

  test("keep words that look like numbers or booleans as they were typed", async () => {
    const { write } = newUser();
    expect(
      await readJobs(write("a.yaml", "jobs:\n  1.10: true\n  007: { entrypoint: false, after: 1.10 }")),
    ).toMatchObject([
      { id: "1.10", entrypoint: "true" },
      { id: "007", entrypoint: "false", after: ["1.10"] },
    ]);
    expect(
      await readJobs(write("a.json", '[{ "id": 12345678901234567890, "entrypoint": ["sleep", 1.0] }]')),
    ).toMatchObject([{ id: "12345678901234567890", entrypoint: ["sleep", "1.0"] }]);
  });

  test("report all their mistakes at once, each with its place", async () => {
    const text = [
      "jobs:",
      "  a:",
      "    command: make",
      "  b:",
      "    entrypoint: make",
      "    timeout: 90",
      "  c:",
      "    entrypoint: make",
      "    resources:",
      "      cpus: many",
      "  d: { entrypoint: make, after: [a, nowhere] }",
      "  e: { entrypoint: make, envFile: missing.env }",
      "  f: { entrypoint: make, env: { TOKEN: [hunter2] } }",
      "  g: { retries: 1 }",
    ].join("\n");
    expect(await mistakesIn("jobs.yaml", text)).toEqual([
      'jobs.yaml:3:5: "command" is not a known field. Did you mean entrypoint?',
      "jobs.yaml:6:5: timeout must be a duration with a unit, such as 500ms, 90s, 1h30m or 7d.",
      expect.stringMatching(/^jobs.yaml:10:7: resources.cpus must be/),
      'jobs.yaml:11:37: after names "nowhere", and there is no such job.',
      "jobs.yaml:12:26: Could not read missing.env: there is no such file.",
      "jobs.yaml:13:33: env.TOKEN must be a string.",
      "jobs.yaml:14:3: entrypoint is required.",
    ]);
  });

  test.each([
    ["a.yaml", "jobs:\n\ta: true", /^a.yaml:2:1: Tabs/],
    ["a.yaml", "jobs:\n  a: echo note: this", /^a.yaml:2:6: .*put it in quotes/],
    ["a.yaml", "jobs:\n  a: ! grep -q x file", /^a.yaml:2:\d+: Put text that begins with ! in quotes/],
    ["a.yaml", "jobs:\n  a: *.sh", /^a.yaml:2:6: No anchor/],
    ["a.yaml", "jobs:\n  a: x\n  a: y", /^a.yaml:3:3: "a" is given twice/],
    ["a.yaml", "- x\n---\n- y", /^a.yaml:2:1: A second document/],
    ["a.yaml", "- {id: a, entrypoint: x}\n- {id: a, entrypoint: y}", /^a.yaml:2:4: An earlier job has the id "a"/],
    ["a.yaml", "jobs:\n  a: {entrypoint: x, after: b}\n  b: {entrypoint: x, after: a}", /^a.yaml:2:22: .*a -> b -> a/],
    ["a.yaml", "defaults:\n  retries: -1\njobs: [x, y]", /^a.yaml:2:3: retries must be/],
    ["a.yaml", "default: {}\njobs: [x]", /^a.yaml:1:1: .*Did you mean defaults/],
    ["a.yaml", "make all\nmake test", /^a.yaml:1:1: A job file is a list of jobs/],
    ["a.yaml", "", /^a.yaml:1:1: A job file is a list of jobs/],
    ["a.yaml", "- x\n-\n", /^a.yaml:2:\d: entrypoint is required/],
    ["a.json", '[\n  {"entrypoint": "x"}\n  {"entrypoint": "y"}]', /^a.json:3:3: Comma expected/],
    ["a.json", '[{"entrypoint": "x",\n  "retries": "two"}]', /^a.json:2:3: retries must be/],
    ["a.json", '[{"entrypoint": "x", "entrypoint": "y"}]', /^a.json:1:22: "entrypoint" is given twice/],
    ["a.yaml", "jobs:\n  a: echo '\u00a0'\u00a0x", /^a.yaml:2:14: This is a no-break space/],
    ["a.txt", "rm\u00a0x", /^a.txt:1:3: This is a no-break space/],
    ["a.txt", "```sh\nmake\n```", /^a.txt:1:1: This is a Markdown fence/],
    ["a.txt", "# Jobs\njobs:\n  a: x", /^a.txt:2:1: This looks like a job file/],
    ["a.txt", '[{"entrypoint": "x"}]', /^a.txt:1:1: This looks like a job file/],
  ])("%s holding %j is refused", async (name, text, problem) => {
    expect(await mistakesIn(name, text)).toEqual([expect.stringMatching(problem)]);
  });

  test("take shell lines that begin with a bracket for commands", async () => {
    const { write } = newUser();
    for (const line of ['[ "$A" ] && x', "[[ -e x ]]", "{ x; y; }"])
      expect(await readJobs(write("a.txt", line))).toMatchObject([{ entrypoint: line }]);
  });

  test("refuse aliases that multiply", async () => {
    const levels = Array.from({ length: 30 }, (_, n) => `x-${n + 1}: &a${n + 1} [*a${n}, *a${n}, *a${n}]`);
    expect(await mistakesIn("a.yaml", ["x-0: &a0 [x]", ...levels, "jobs: [x]"].join("\n"))).toEqual([
      expect.stringMatching(/alias/),
    ]);
  });
});

describe("env files", () => {
  test("are read as dotenv files are written, with nothing expanded", async () => {
    const text = `export A = one two  # note\nB=a#b\nC='$HOME \\n' # note\nD="say \\"hi\\"\\n"\nE=\nF=C:\\new\nG= # none\nH=1\nH=x=y`;
    expect(await readEnvFile(newUser().write(".env", text))).toEqual({
      A: "one two",
      B: "a#b",
      C: "$HOME \\n",
      D: 'say "hi"\n',
      E: "",
      F: "C:\\new",
      G: "",
      H: "x=y",
    });
  });

  test("report mistakes without quoting a value", async () => {
    expect(await mistakesIn(".env", `A=1\n  hunter2\nB='hunter2' x\nC="hunter2\n`, readEnvFile)).toEqual([
      ".env:2:3: Expected NAME=value, or a comment that begins with #.",
      expect.stringMatching(/^.env:3:3: Only a comment may follow/),
      ".env:4:3: This quote is never closed.",
    ]);
  });

  test("give back any value that is quoted", async () => {
    const { write } = newUser();
    const values = fc.array(fc.string({ unit: fc.constantFrom(..."a #='\"\\$\nné") }));
    const roundTrips = async (list) => {
      const text = list.map((value, index) => `V${index}="${value.replace(/["\\]/g, "\\$&")}"`).join("\n");
      expect(Object.values(await readEnvFile(write(".env", text)))).toEqual(list);
    };
    await fc.assert(fc.asyncProperty(values, roundTrips), { seed: 6, numRuns: 100 });
  });
});

test("variables written as for Compose are refused with the form to use", async () => {
  const text = "- entrypoint: a\n  env: [A=1]\n- entrypoint: b\n  env:\n    B:\n";
  expect(await mistakesIn("jobs.yaml", text)).toEqual([
    "jobs.yaml:2:3: env must map names to values, such as `env: { NAME: value }`.",
    'jobs.yaml:5:5: env.B has no value. Write "" for an empty one.',
  ]);
});

describe("settings files", () => {
  test("hold the runtime's options, the server's and clusters", async () => {
    const { write, home } = newUser();
    const text = `
      stateDir: state
      port: 9000
      resources: { memory: 2GB }
      labels: { rack: 7 }
      retention: { maxAge: 7d }
      executors:
        hpc: { type: slurm, partition: short, pollInterval: 5s, labels: { site: 2 } }`;
    const { runtime, network } = await readSettings(write("etc/troupe.yaml", text));
    expect(network).toEqual({ port: 9000 });
    expect(runtime).toMatchObject({
      stateDir: join(home, "etc/state"),
      resources: { memoryBytes: 2 ** 31 },
      labels: { rack: "7" },
      retention: { maxAgeMs: 604_800_000 },
      executors: { hpc: { labels: { site: "2" }, start: expect.any(Function) } },
    });
  });

  test("take a number that is in quotes, as a template leaves it", async () => {
    const text = '{ resources: { custom: { licences: "2" } }, actorThreads: "3", pingTimeoutMs: "500" }';
    expect((await readSettings(newUser().write("s.yaml", text))).runtime).toEqual({
      resources: { custom: { licences: 2 } },
      actorThreads: 3,
      pingTimeoutMs: 500,
    });
  });

  test("report mistakes with their places", async () => {
    const text = "port: 70000\nstate_dir: x\nexecutors:\n  a: { type: lsf }\n  b:\n    type: slurm\n    partitoin: x\n";
    expect(await mistakesIn("s.yaml", text, readSettings)).toEqual([
      expect.stringMatching(/^s.yaml:1:1: port must be/),
      expect.stringMatching(/^s.yaml:2:1: .*Did you mean stateDir/),
      expect.stringMatching(/^s.yaml:4:8: .*slurm, gridEngine, kubernetes, ray/),
      expect.stringMatching(/^s.yaml:7:5: partitoin is not a known field/),
    ]);
  });
});

test("durations and sizes are read as people type them, and never guessed", () => {
  expect(["90s", "1h30m", "1h 30min", "1.5 Hours", "250ms", "7d", "0"].map(parseDuration)).toEqual([
    90_000, 5.4e6, 5.4e6, 5.4e6, 250, 6.048e8, 0,
  ]);
  expect(["2GB", "2g", "2 GiB", "0.5k", "10B", "0"].map(parseSize)).toEqual([2 ** 31, 2 ** 31, 2 ** 31, 512, 10, 0]);
  for (const text of ["90", "1,5h", "1h30", "-5s", "5 parsecs", "1:30", ""])
    expect(parseDuration(text), text).toBeUndefined();
  for (const text of ["512", "1,5GB", "2 gallons", "-1GB", ""]) expect(parseSize(text), text).toBeUndefined();

  const readsBack = (ms) => parseDuration(formatDuration(ms)) <= ms && parseDuration(formatDuration(ms)) >= 0.9 * ms;
  fc.assert(fc.property(fc.integer({ min: 1, max: 2 ** 31 }), readsBack), { seed: 6 });
});

test("sizes are printed in true units that can be typed back, and ages in their largest unit", () => {
  const sizes = [0, 1023, 1536, 2 ** 31];
  expect(sizes.map(formatSize)).toEqual(["0 B", "1023 B", "1.5 KiB", "2 GiB"]);
  expect(sizes.map(formatSize).map(parseSize)).toEqual(sizes);
  expect([999, 1900, 90_000, 7_300_000, 9e7].map(formatAge)).toEqual([
    "just now",
    "1 s ago",
    "1 min ago",
    "2 h ago",
    "1 d ago",
  ]);
  expect(["2 Hours", "1w", "1 min 5 secs", "3 moons"].map(parseDuration)).toEqual([
    7_200_000,
    604_800_000,
    65_000,
    undefined,
  ]);
});
