/** Something that the person at the command line can put right. Each problem is printed on a line of its own. */
export class CliError extends Error {
  override name = "CliError";
  readonly problems: readonly string[];

  constructor(...problems: string[]) {
    super(problems.join("\n"));
    this.problems = problems;
  }
}
