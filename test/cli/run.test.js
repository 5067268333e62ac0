import { randomUUID } from "node:crypto";
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { CLI, ROOT } from "../support/host.js";
import { processesMarked } from "../support/processes.js";
import { tempDir, untilFile } from "../support/runtime.js";
import { newUser, SAVED_AS, untilPrinted } from "./support.js";

describe("troupe run -- COMMAND", () => {
  test("writes the job's bytes and nothing else, exits with its code, and leaves no file", async () => {
    const { troupe, home } = newUser();
    const TMPDIR = tempDir();
    const result = await troupe(["run", "--", "printf 'a\\377'; printf b >&2; exit 3"], {
      encoding: "buffer",
      env: { TMPDIR },
    });
    expect([[...result.stdout], result.stderr.length, result.exitCode]).toEqual([[97, 255, 98], 0, 3]);
    expect([...readdirSync(TMPDIR), ...readdirSync(home)]).toEqual([]);
  });

  test("passes several words on unchanged, its own flags among them", async () => {
    const { stdout } = await newUser().troupe(["run", "--", "printf", "[%s]", "a b", "$HOME", "", "--", "--json", "*"]);
    expect(stdout).toBe("[a b][$HOME][][--][--json][*]");
  });

  test.each([
    [["--", "no-such-program", "x"], 127, /"no-such-program".*not found/],
    [["--", "kill -KILL $$"], 137, /killed by SIGKILL/],
    [["--timeout", "50ms", "--", "sleep 60"], 124, /ran past its timeout of 50ms/],
    [["--timeout", "90", "--", "true"], 125, /--timeout.*with a unit/],
    [["--env", "UNSET_VARIABLE", "--", "true"], 125, /not set here/],
    [["-f", "jobs.yaml", "--", "true"], 125, /not both/],
    [["--timout", "1s", "--", "true"], 125, /Did you mean --timeout/],
  ])("%j exits with %i and says why", async (words, exitCode, stderr) => {
    expect(await newUser().troupe(["run", ...words])).toMatchObject({
      exitCode,
      stdout: "",
      stderr: expect.stringMatching(stderr),
    });
  });

  test("takes variables from files, flags and its own environment, and retries", async () => {
    const { troupe, write } = newUser();
    write(".env", SAVED_AS["UTF-16LE with CRLF"]("A=file\nB=file\n"));
    const flags = "--env B=x=y --env-file .env --env C --retries 1 --retry-delay 0".split(" ");
    const result = await troupe(["run", ...flags, "--", 'echo "$A $B $C"; test -e once || ! touch once'], {
      env: { C: "own" },
    });
    expect(result).toMatchObject({ exitCode: 0, stdout: "file x=y own\n".repeat(2) });
  });

  test("never takes an env file that Node.js has drained for an empty one", async () => {
    const line = (flag) => `troupe run ${flag} <(echo A=1) -- 'echo "$A"'`;
    expect(await newUser().shell(`${line("--env-file")}; ${line("-E")}`)).toMatchObject({
      stdout: "1\n",
      stderr: expect.stringContaining("Write -E"),
    });
  });

  test("stops the whole job on Ctrl-C, and shows its last words", async () => {
    const marker = randomUUID();
    const line = `trap 'echo bye; exit' TERM; setsid sleep 600 & echo ready; wait`;
    const running = newUser().troupe(["run", "--env", `MARKER=${marker}`, "--", line]);
    await untilPrinted(running, "stdout", "ready");
    running.kill("SIGINT");
    expect(await running).toMatchObject({ exitCode: 130, stdout: "ready\nbye\n" });
    expect(processesMarked(marker)).toEqual([]);
  });

  test("outlives a hang-up when its output goes to a file, as under nohup", async () => {
    const { shell } = newUser();
    const job = `touch ready; ${untilFile("go")}; echo done`;
    const line = `'${process.execPath}' '${CLI}' run -- "${job}" > out 2>&1 & ${untilFile("ready")}; kill -HUP $!; touch go; wait $! && cat out`;
    expect(await shell(line)).toMatchObject({ exitCode: 0, stdout: "done\n" });
  });

  test("cuts the grace period short on a second Ctrl-C", async () => {
    const running = newUser().troupe(["run", "--stop-grace", "1h", "--", "trap '' TERM; echo ready; sleep 600"]);
    await untilPrinted(running, "stdout", "ready");
    const pressing = setInterval(() => running.kill("SIGINT"), 100);
    expect((await running.finally(() => clearInterval(pressing))).exitCode).toBe(130);
  });

  test("ends the job when its reader leaves, even with a state folder", async () => {
    const { shell, json } = newUser();
    const line = `troupe run --state-dir s --id endless -- 'while echo y; do sleep 0.01; done' | head -n 1; echo "\${PIPESTATUS[0]}"`;
    expect(await shell(line)).toMatchObject({ stdout: "y\n141\n", stderr: "" });
    expect((await json("status endless --state-dir s")).status).toBe("STOPPED");
  });

  test("can be interrupted while its reader is stalled", async () => {
    const { troupe, home } = newUser();
    const running = troupe(["run", "--", "head -c 5000000 /dev/zero; touch written; sleep 600"], { buffer: false });
    await expect.poll(() => existsSync(join(home, "written"))).toBe(true);
    running.kill("SIGTERM");
    await expect.poll(() => running.exitCode).toBe(143);
  });

  test("does not pass output that could not be written for a success", async () => {
    expect(await newUser().shell("troupe run -- echo x > /dev/full")).toMatchObject({
      exitCode: 125,
      stderr: expect.stringContaining("ENOSPC"),
    });
  });

  test("--inspect prints a working link, on standard error", async () => {
    const { troupe, write, home } = newUser();
    const running = troupe(["run", "--inspect", "--", `${untilFile(join(home, "go"))}; echo done`]);
    const [, url, token] = /(http:\S+)\/#\/inspect\?token=(\w+)/.exec(await untilPrinted(running, "stderr", "\n"));
    expect((await fetch(`${url}/v1/stats`, { headers: { authorization: `Bearer ${token}` } })).status).toBe(200);
    write("go", "");
    expect(await running).toMatchObject({ exitCode: 0, stdout: "done\n" });
  });
});

describe("troupe run with a batch", () => {
  test("runs lines from standard input side by side, and keeps each one's output whole", async () => {
    const meeting = (own, other) => `echo ${own}1; touch ${own}; ${untilFile(other)}; echo ${own}2`;
    const input = [meeting("a", "b"), meeting("b", "c"), meeting("c", "a")].join("\r\n");
    const { stdout, stderr, exitCode } = await newUser().troupe("run -j 3", { input });
    expect(stdout.match(/(\w)1\n\1[2]\n/g).sort()).toEqual(["a1\na2\n", "b1\nb2\n", "c1\nc2\n"]);
    expect([stderr, exitCode]).toEqual([expect.stringMatching(/^3 succeeded in \S+\.\n$/), 0]);
  });

  test("follows dependencies, runs functions, and sums up the failures", async () => {
    const { troupe, write } = newUser();
    write("ci/add.mjs", "export const add = (a, b) => console.log(a + b);");
    write(
      "ci/jobs.yaml",
      `jobs:
      deploy: { entrypoint: echo deployed, after: test }
      test: { entrypoint: "printf '\\\\033[31mwrong\\\\033[0m\\\\b\\\\n'; exit 3", after: sum }
      sum: { module: ./add.mjs, exportName: add, args: [1, 2] }`,
    );
    const { stdout, stderr, exitCode } = await troupe("run -f ci/jobs.yaml");
    expect([stdout, exitCode]).toEqual(["3\n\x1b[31mwrong\x1b[0m\b\n", 1]);
    expect(stderr.replace(/[\d.]+m?s\b/g, "T").split("\n")).toEqual([
      "✓ sum  T",
      "✗ test  exit 3, T",
      "- deploy  skipped",
      "",
      "FAILED test: Job failed with exit code 3.",
      "  │ wrong\\u0008",
      "",
      "1 succeeded, 1 failed, 1 skipped in T.",
      "",
    ]);
  });

  test("runs nothing if the file has a mistake, or with --dry-run", async () => {
    const { troupe, write, home } = newUser();
    write("bad.yaml", "- touch ran\n- entrypoint: x\n  retries: lots\n");
    expect(await troupe("run -f bad.yaml --state-dir s")).toMatchObject({
      exitCode: 125,
      stderr: expect.stringMatching(/^troupe: bad.yaml:3:3: retries/),
    });
    const dry = await troupe("run --dry-run --json --env KEY=hunter2 --state-dir s", { input: "touch ran" });
    expect(JSON.parse(dry.stdout)).toEqual([
      { entrypoint: "touch ran", cwd: home, runtimeEnv: { envVarNames: ["KEY"] } },
    ]);
    expect(readdirSync(home)).toEqual(["bad.yaml"]);
  });

  test("--fail-fast stops the rest", async () => {
    const { stdout, exitCode } = await newUser().troupe("run -j 2 --fail-fast --json", {
      input: "sleep 600\nfalse\nsleep 600",
    });
    expect([JSON.parse(stdout).map(({ status }) => status), exitCode]).toEqual([["STOPPED", "FAILED", "STOPPED"], 1]);
  });

  test("leaves nothing queued in a state folder after Ctrl-C, and runs there again under a prefix", async () => {
    const { troupe, write, json } = newUser();
    write("jobs.yaml", "jobs: { a: echo ready, b: test -e go || sleep 600, c: test -e go || sleep 600 }");
    const running = troupe("run -j 1 -f jobs.yaml --state-dir s");
    await untilPrinted(running, "stdout", "ready");
    running.kill("SIGINT");
    expect((await running).exitCode).toBe(130);
    expect((await json("status --state-dir s")).jobs).toMatchObject({ SUCCEEDED: 1, STOPPED: 2 });

    write("go", "");
    expect((await troupe("run -f jobs.yaml --state-dir s")).stderr).toContain("--id-prefix");
    expect((await troupe("run -f jobs.yaml --state-dir s --id-prefix 2-")).exitCode).toBe(0);
  });

  test("builds the example pipeline, away from the repository", async () => {
    const { home, troupe } = newUser();
    cpSync(`${ROOT}examples/build-pipeline`, join(home, "example"), { recursive: true });
    const OUT = join(home, "out");
    const { stderr, exitCode } = await troupe(["run", "-f", "example/jobs.yaml", "--env", `OUT=${OUT}`]);
    expect([stderr, exitCode]).toEqual([expect.stringContaining("6 succeeded"), 0]);
    expect((await execa("tar", ["-tf", join(OUT, "words-1.0.0.tar.gz")])).stdout).toContain("words/main.mjs");
    expect((await execa(process.execPath, [join(OUT, "words/main.mjs"), "--version"])).stdout).toBe("1.0.0");
  });
});

test("a command that came out empty in a script is an error, and an empty list of commands is not", async () => {
  const { shell } = newUser();
  const refused = { exitCode: 125, stderr: expect.stringContaining("Give a command") };
  expect(await shell("troupe run -- $NOT_SET </dev/null")).toMatchObject(refused);
  expect((await shell("true | troupe run")).exitCode).toBe(0);
});

test("troupe salvage rebuilds a damaged folder, to which list points", async () => {
  const { troupe, home, json } = newUser();
  for (const id of ["damaged", "kept"]) await troupe(`run --state-dir s --id ${id} -- true`);
  const journal = join(home, "s", "journal");
  writeFileSync(journal, readFileSync(journal, "utf8").replace("damaged", "dXmaged"));

  expect(await troupe("list --state-dir s")).toMatchObject({
    exitCode: 125,
    stderr: expect.stringContaining("troupe salvage"),
  });
  expect((await troupe("salvage --state-dir s")).stdout).toContain("Kept 1 job, and dropped 1 damaged line.");
  expect(await json("list --state-dir s")).toMatchObject([{ id: "kept", status: "SUCCEEDED" }]);
});

test("the manual names every command and flag, and each command's help has examples", async () => {
  const { createProgram } = await import("../../src/cli/program.ts");
  const manual = readFileSync(`${ROOT}docs/cli.md`, "utf8");
  for (const command of createProgram(() => {}).commands) {
    let help = "";
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    expect(help).toMatch(new RegExp(`Examples:.*troupe ${command.name()}`, "s"));
    expect(manual).toContain(`troupe ${command.name()}`);
    for (const { long } of command.options) expect(manual.match(/--[a-z-]+/g)).toContain(long);
  }
});
