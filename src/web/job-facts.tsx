import type { ComponentChildren } from "preact";
import type { JobInfo } from "../jobs/job-info.js";
import { formatDate, formatDuration, formatSize } from "../system/quantities.js";
import { jobPath } from "./api.js";
import { clip, formatResource } from "./format.js";
import { Card } from "./parts.js";
import { jobLink } from "./route.js";

const MOST_LISTED = 100;

type Fact = [name: string, value: ComponentChildren];

function factsOf(job: JobInfo): Fact[] {
  const { usage, retries, timeoutMs, queueTimeoutMs, memoryLimitBytes } = job;
  const { custom, ...standard } = job.resources ?? {};
  const resources = Object.entries({ ...standard, ...custom });
  const when = <Value,>(value: Value | null | undefined, show: (value: Value) => ComponentChildren) =>
    value === null || value === undefined ? undefined : show(value);
  const facts: Fact[] = [
    ["Submitted", formatDate(job.submittedAt)],
    ["Progress", when(job.progress, JSON.stringify)],
    ["Result", job.module !== undefined && job.status === "SUCCEEDED" ? <ResultLink id={job.id} /> : undefined],
    ["Exit code", job.exitCode],
    ["Signal", job.signal],
    ["Attempts", when(retries, (count) => `${job.attempts.length} of ${count + 1}`)],
    ["CPU time", when(usage?.cpuTimeMs, formatDuration)],
    ["Peak memory", when(usage?.peakMemoryBytes, formatSize)],
    ["Resources", resources.map(([name, amount]) => `${name}: ${formatResource(name, amount)}`).join(", ")],
    ["Executor", job.executor],
    ["Priority", job.priority],
    ["Time limit", when(timeoutMs, formatDuration)],
    ["Queue limit", when(queueTimeoutMs, formatDuration)],
    ["Memory limit", when(memoryLimitBytes, formatSize)],
    ["Directory", job.cwd],
    ["Variables", job.runtimeEnv?.envVarNames?.join(", ")],
    ["After", job.after?.length ? <JobLinks ids={job.after} /> : undefined],
  ];
  return facts.filter(([, value]) => (value ?? "") !== "");
}

function ResultLink({ id }: { id: string }) {
  return (
    <a href={`${jobPath(id)}/result`} target="_blank" rel="noreferrer">
      Open as JSON
    </a>
  );
}

function JobLinks({ ids }: { ids: string[] }) {
  return (
    <>
      {ids.slice(0, MOST_LISTED).map((id) => (
        <a key={id} href={jobLink(id)}>
          {id}
        </a>
      ))}
      {ids.length > MOST_LISTED && `and ${ids.length - MOST_LISTED} more`}
    </>
  );
}

export function Facts({ facts }: { facts: Fact[] }) {
  return (
    <dl class="facts">
      {facts.slice(0, MOST_LISTED).map(([name, value]) => (
        <div key={name}>
          <dt>{clip(name, 200)}</dt>
          <dd>{typeof value === "string" ? clip(value, 2000) : value}</dd>
        </div>
      ))}
      {facts.length > MOST_LISTED && <div class="muted">and {facts.length - MOST_LISTED} more</div>}
    </dl>
  );
}

export function JobFacts({ job }: { job: JobInfo }) {
  const metadata = Object.entries(job.metadata ?? {});
  return (
    <>
      <Card title="Details">
        <Facts facts={factsOf(job)} />
      </Card>
      {metadata.length > 0 && (
        <Card title="Metadata">
          <Facts facts={metadata} />
        </Card>
      )}
    </>
  );
}
