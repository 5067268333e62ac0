import { join } from "node:path";
import { expect, test } from "vitest";
import { namesIn, writeTree, writeZip } from "../support/files.js";
import { openRuntime, tempDir } from "../support/runtime.js";

const envVars = { PIP_NO_INDEX: "1" };

/** A wheel whose module, and whose program of the same name, tell a word. */
function writeWheel(folder, name, word, requires) {
  const info = `${name}-1.0.dist-info`;
  const needs = requires ? `Requires-Dist: ${requires}\n` : "";
  const files = {
    [`${name}.py`]: `word = ${JSON.stringify(word)}\ndef main(): print(word)\n`,
    [`${info}/METADATA`]: `Metadata-Version: 2.1\nName: ${name}\nVersion: 1.0\n${needs}`,
    [`${info}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    [`${info}/entry_points.txt`]: `[console_scripts]\n${name} = ${name}:main\n`,
    [`${info}/RECORD`]: "",
  };
  return writeZip(files, join(folder, `${name}-1.0-py3-none-any.whl`));
}

async function lastLines(job, tail) {
  await job.result();
  return job.logs({ tail });
}

test("pip installs once for many jobs, with dependencies and programs, and again when a wheel changes", async () => {
  const cwd = writeTree({ "wheels/": "", "requirements.txt": "# the top one\r\ntroupetop==1.0\r\n" });
  writeWheel(join(cwd, "wheels"), "troupetop", "top", "troupebase");
  writeWheel(join(cwd, "wheels"), "troupebase", "base");
  const stateDir = join(tempDir(), "a folder");
  const runtime = await openRuntime({ stateDir });
  const job = {
    cwd,
    entrypoint: "troupetop; python -c 'import troupebase; troupebase.main()'",
    runtimeEnv: { envVars, pip: { packages: ["-r requirements.txt"], pipInstallOptions: ["--find-links", "wheels"] } },
  };
  for (const each of await runtime.submitMany([job, job, job])) expect(await lastLines(each, 2)).toBe("top\nbase\n");
  expect(namesIn(join(stateDir, "package-cache"))).toHaveLength(1);

  writeWheel(join(cwd, "wheels"), "troupebase", "changed");
  expect(await lastLines(await runtime.submit(job), 2)).toBe("top\nchanged\n");
});

test("modules of every kind can be imported, beside a package from the working copy", async () => {
  const workingDir = writeTree({
    "main.py": "import a, b, c, troupewheel, troupelocal\nprint(a.x, b.x, c.x, troupewheel.word, troupelocal.word)",
  });
  writeWheel(workingDir, "troupelocal", "local");
  const sources = writeTree({ "a/__init__.py": "x = 1", "c.py": "x = 3" });
  const pyModules = [
    join(sources, "a"),
    writeZip({ "b/__init__.py": "x = 2" }),
    join(sources, "c.py"),
    writeWheel(sources, "troupewheel", "wheel"),
  ];
  // biome-ignore lint/suspicious/noTemplateCurlyInString: Ray's name for the working copy.
  const pip = ["${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/troupelocal-1.0-py3-none-any.whl"];
  const runtime = await openRuntime();
  const submission = { entrypoint: ["python", "main.py"], runtimeEnv: { envVars, workingDir, pyModules, pip } };
  expect(await lastLines(await runtime.submit(submission), 1)).toBe("1 2 3 wheel local\n");

  const again = await runtime.submit(submission);
  expect(await lastLines(again, 1)).toBe("1 2 3 wheel local\n");
  expect(await again.logs()).toContain("Using the pip packages");
});

test("a package that cannot be found fails the set-up with pip's own words", async () => {
  const info = await (await openRuntime()).run({ entrypoint: "true", runtimeEnv: { envVars, pip: ["troupemissing"] } });
  expect(info).toMatchObject({ status: "FAILED", errorType: "RUNTIME_ENV_SETUP_FAILURE", startedAt: null });
  expect(info.message).toContain("No matching distribution found for troupemissing");
});

test("pipCheck fails the set-up over a missing dependency", async () => {
  const packages = [writeWheel(tempDir(), "troupetop", "top", "troupebase")];
  const pip = { packages, pipInstallOptions: ["--no-deps"], pipCheck: true };
  const job = await (await openRuntime()).submit({ entrypoint: "true", runtimeEnv: { envVars, pip } });
  expect((await job.wait()).errorType).toBe("RUNTIME_ENV_SETUP_FAILURE");
  expect(await job.logs()).toContain("troupetop 1.0 requires troupebase");
});
