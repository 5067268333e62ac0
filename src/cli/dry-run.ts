import { parseSubmission, type Submission } from "../jobs/submission.js";
import { counted } from "../system/quantities.js";
import { commandOf } from "./describe.js";
import { type Column, table } from "./table.js";
import { print, printJson, remark } from "./terminal.js";

const COLUMNS: Column<Submission>[] = [
  { title: "ID", cell: ({ id }) => id ?? "", isOptional: true },
  { title: "AFTER", cell: ({ after }) => after?.join(", ") ?? "", isOptional: true, narrowest: 20 },
  { title: "COMMAND", cell: (job) => commandOf(parseSubmission(job).spec), narrowest: 20 },
];

function withoutSecrets({ runtimeEnv, defaultCwd, ...job }: Submission & { defaultCwd?: string }): object {
  const { envVars, ...rest } = runtimeEnv ?? {};
  return {
    ...job,
    cwd: job.cwd ?? defaultCwd,
    args: undefined,
    runtimeEnv: runtimeEnv && { ...rest, envVarNames: envVars && Object.keys(envVars) },
  };
}

/** Shows the jobs that would be submitted. */
export async function dryRun(submissions: Submission[], { json }: { json?: boolean }): Promise<number> {
  for (const job of submissions) parseSubmission(job);
  if (json) await printJson(submissions.map(withoutSecrets));
  else await print(table(COLUMNS, submissions));
  remark(`${counted(submissions.length, "job")} checked. Nothing was run.`, "dim");
  return 0;
}
