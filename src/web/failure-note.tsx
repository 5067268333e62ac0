import type { ErrorType, Failure } from "../../machines/failures.js";
import { AnsiText } from "./ansi-text.js";

const RUNTIME_FAULT =
  "The job itself was not at fault, and its processes were killed. Run it again, or give it retries.";

/** What each kind of failure means, and what to do about it. */
const EXPLANATIONS: Record<ErrorType, [meaning: string, remedy: string]> = {
  JOB_ENTRYPOINT_COMMAND_ERROR: ["The command failed", "Its log should say why."],
  JOB_ENTRYPOINT_COMMAND_START_ERROR: ["The job could not start", "Check that its program and directory exist."],
  RUNTIME_ENV_SETUP_FAILURE: ["Its environment could not be set up", "Check its runtimeEnv. The entrypoint never ran."],
  JOB_SUPERVISOR_ACTOR_START_FAILURE: ["Its supervisor could not start", RUNTIME_FAULT],
  JOB_SUPERVISOR_ACTOR_START_TIMEOUT: ["It took too long to start", "Look for a slow set-up, or raise startTimeoutMs."],
  JOB_SUPERVISOR_ACTOR_DIED: ["Its supervisor died", RUNTIME_FAULT],
  JOB_SUPERVISOR_ACTOR_UNSCHEDULABLE: ["It can never be scheduled", "Change its resources or labelSelector."],
  JOB_SUPERVISOR_ACTOR_UNKNOWN_FAILURE: ["Its supervisor met an unexpected error", RUNTIME_FAULT],
  JOB_SUPERVISOR_ACTOR_UNREACHABLE: ["Its supervisor stopped answering", RUNTIME_FAULT],
  JOB_TIMEOUT: ["It ran out of time", "See in the log where it was, or raise timeoutMs."],
  JOB_QUEUE_TIMEOUT: ["It waited too long in the queue", "Raise its priority or its queueTimeoutMs."],
  JOB_MEMORY_LIMIT: ["It used too much memory", "Give it less to do at once, or raise memoryLimitBytes."],
  JOB_DEPENDENCY_FAILED: ["A job that it depends on did not succeed", "Run again starts it without its dependencies."],
  JOB_FUNCTION_ERROR: ["The function failed", "Its error and its log should say why."],
  JOB_INTERRUPTED: ["It was interrupted", "It may have done part of its work. Check before running it again."],
  JOB_LOST: ["Its result was lost", "It may have done some or all of its work. Check before running it again."],
};

export function FailureNote({ failure: { errorType, message } }: { failure: Failure }) {
  const [meaning, remedy] = EXPLANATIONS[errorType];
  const lineEnd = `${message}\n`.indexOf("\n");
  const rest = message.slice(lineEnd + 1);
  return (
    <section class="failure" data-tone="FAILED" aria-label="Failure">
      <header>
        <h2>{meaning}</h2>
        <code>{errorType}</code>
      </header>
      <p>{message.slice(0, lineEnd)}</p>
      {rest && (
        <pre class="terminal">
          <AnsiText text={rest} />
        </pre>
      )}
      <p class="muted">{remedy}</p>
    </section>
  );
}
