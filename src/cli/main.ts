import { CommanderError } from "commander";
import { codeOf, messageOf, TroupeError } from "../../actors/basics/errors.js";
import { CliError } from "./cli-error.js";
import { codeForSignal, EXIT } from "./exit-codes.js";
import { createProgram } from "./program.js";
import { complain, ReaderLeft } from "./terminal.js";

export async function main(argv: string[]): Promise<never> {
  // Each write to standard output hears of its own failure, and a lost remark must not end a server.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  let exitCode = 0;
  try {
    await createProgram((code = 0) => (exitCode = code)).parseAsync(argv);
  } catch (error) {
    exitCode = report(error);
  }
  // Waits and requests that were given up on are not waited for.
  await new Promise((resolve) => process.stderr.write("", resolve));
  process.exit(exitCode);
}

/** Returns the exit code. */
function report(error: unknown): number {
  if (error instanceof ReaderLeft) return codeForSignal("SIGPIPE");
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT.ownError;
  if (error instanceof CliError) for (const problem of error.problems) complain(problem);
  else if (error instanceof TroupeError || (codeOf(error) && "syscall" in (error as Error))) complain(messageOf(error));
  else console.error(error);
  return EXIT.ownError;
}
