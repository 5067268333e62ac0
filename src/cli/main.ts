import { Command } from "commander";
import { TroupeError } from "../../actors/errors.js";

/** For Troupe's own errors, as `env` and `docker run` use it, so that they are not taken for the job's. */
const EXIT_OWN_ERROR = 125;

export async function main(argv: string[]): Promise<void> {
  const program = new Command("troupe").description("Run commands as supervised jobs.").enablePositionalOptions();

  program
    .command("run")
    .description("Run a command as a job, print its output and exit with its code.")
    .argument("<command...>", "a program and its arguments, or one word that is a shell line")
    .option("--state-dir <dir>", "keep the job's record and log in this folder")
    .passThroughOptions()
    .action(async (words, options) => (await import("./run.js")).run(words, options));

  program
    .command("salvage")
    .description("Rebuild a damaged state folder from what is intact. The damaged journal is kept.")
    .requiredOption("--state-dir <dir>", "the damaged folder")
    .action(async (options) => (await import("./salvage.js")).salvageFolder(options));

  try {
    await program.parseAsync(argv);
  } catch (error) {
    if (!(error instanceof TroupeError)) throw error;
    console.error(`troupe: ${error.message}`);
    process.exitCode = EXIT_OWN_ERROR;
  }
}
