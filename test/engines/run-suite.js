import { execa } from "execa";
import { ROOT } from "../support/host.js";

export const SUITE_TIMEOUT_MS = 600_000;
/** How the `with-` scripts say that the engine did not come up. No test has run then. */
const NO_ENGINE = 125;

/** Runs a suite beside a private engine, and resolves to its exit code and `all` of its output. */
export async function runSuite(engine, suite, { env, signal }) {
  const vitest = ["node_modules/.bin/vitest", "run", "--config", "test/engines/vitest.config.js", `${suite}.suite`];
  const options = { cwd: ROOT, env, all: true, stdin: "ignore", reject: false, cancelSignal: signal };
  const run = () => execa(`test/engines/with-${engine}`, vitest, options);
  const result = await run();
  if (result.exitCode !== NO_ENGINE) return result;
  // Engines have start-up deadlines of their own, which a busy machine can miss.
  console.warn(`Starting ${engine} again, after:\n${result.all}`);
  return run();
}
