import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { createRuntime } from "troupe";
import { expect, onTestFinished } from "vitest";
import { CLI } from "../support/host.js";
import { tempDir } from "../support/runtime.js";

const INHERITED = Object.entries(process.env).filter(
  ([name]) => !/^(TROUPE_|RAY_|NODE_EXTRA_|(NO|FORCE)_COLOR)/.test(name),
);

/** A user with a working folder and a per-user state folder of their own, so that no real server is ever found. */
export function newUser() {
  const home = tempDir();
  const stateDir = join(home, "state", "troupe");
  const baseEnv = { ...Object.fromEntries(INHERITED), XDG_STATE_HOME: join(home, "state") };

  const start = (program, args, { env, ...options } = {}) => {
    const settings = { cwd: home, extendEnv: false, reject: false, stripFinalNewline: false, input: "" };
    const subprocess = execa(program, args, { ...settings, env: { ...baseEnv, ...env }, ...options });
    onTestFinished(() => subprocess.kill("SIGKILL"));
    return subprocess;
  };
  /** Takes words, as an array or split at spaces. */
  const troupe = (words, options) =>
    start(process.execPath, [CLI, ...(Array.isArray(words) ? words : words.split(" "))], options);

  return {
    home,
    stateDir,
    troupe,
    /** Runs a shell line in which `troupe` is the command. */
    shell: (line, options) =>
      start("bash", ["-c", `troupe() { '${process.execPath}' '${CLI}' "$@"; }\n${line}`], options),
    async json(words) {
      const { stdout, stderr } = await troupe(`${words} --json`);
      return stdout ? JSON.parse(stdout) : expect.fail(stderr);
    },
    write(name, content) {
      const path = join(home, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, content);
      return path;
    },
    /** Starts `troupe serve` on a free port. Whatever it leaves running is stopped when the test ends. */
    async serve(flags = [], options = {}) {
      onTestFinished(async () => (await createRuntime({ stateDir, paused: true })).close({ jobs: "stop" }));
      const subprocess = troupe(["serve", "--port", "0", ...flags], options);
      onTestFinished(async () => {
        subprocess.kill("SIGKILL");
        await subprocess;
      });
      const banner = await untilPrinted(subprocess, "stdout", "ray job submit");
      const end = (signal) => subprocess.kill(signal) && subprocess;
      return { banner, url: /serving at (\S+)/.exec(banner)[1], end };
    },
  };
}

/** Resolves to what a stream has held so far, once that includes the text. */
export function untilPrinted(subprocess, stream, text) {
  return new Promise((resolve, reject) => {
    let printed = "";
    subprocess[stream].on("data", (chunk) => {
      printed += chunk;
      if (printed.includes(text)) resolve(printed);
    });
    subprocess.then(({ stderr }) => reject(new Error(`It ended without printing ${text}: ${stderr}`)));
  });
}

/** The same text as editors and Windows tools save it. */
export const SAVED_AS = {
  "UTF-8 with a byte-order mark": (text) => `\ufeff${text}`,
  CRLF: (text) => text.replaceAll("\n", "\r\n"),
  CR: (text) => text.replaceAll("\n", "\r"),
  "no last newline": (text) => text.trimEnd(),
  "UTF-16LE with CRLF": (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le"),
  "UTF-16BE": (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
};
