import { useRef } from "preact/hooks";
import { describeWork } from "../../machines/job-spec.js";
import type { JobInfo } from "../jobs/job-info.js";
import { formatAge, formatDate, formatDuration } from "../system/quantities.js";
import { clip } from "./format.js";
import { Badge, useNow } from "./parts.js";
import { jobLink } from "./route.js";

const HOLD_MS = 2000;

export function JobsTable({ jobs }: { jobs: JobInfo[] }) {
  const now = useNow();
  // Rows keep their places for a moment after a pointer or key has moved among them, so that one can be picked.
  const heldUntil = useRef(0);
  const shown = useRef(jobs);
  const hold = (): void => {
    heldUntil.current = performance.now() + HOLD_MS;
  };
  const fresh = new Map(jobs.map((job) => [job.id, job]));
  shown.current = performance.now() < heldUntil.current ? shown.current.map((job) => fresh.get(job.id) ?? job) : jobs;

  return (
    <table class="jobs">
      <thead>
        <tr>
          <th class="status">Status</th>
          <th class="id">Job</th>
          <th class="work">Runs</th>
          <th class="detail">Detail</th>
          <th class="time">Run time</th>
          <th class="time submitted">Submitted</th>
        </tr>
      </thead>
      <tbody onPointerMove={hold} onFocusIn={hold}>
        {shown.current.map((job) => (
          <Row key={job.id} job={job} now={now} />
        ))}
      </tbody>
    </table>
  );
}

function Row({ job, now }: { job: JobInfo; now: number }) {
  const { id, status, startedAt, endedAt, submittedAt } = job;
  return (
    <tr>
      <td class="status">
        <Badge tone={status} />
      </td>
      <td class="id">
        <a href={jobLink(id)}>{id}</a>
      </td>
      <td class="work">
        <code>{clip(describeWork(job), 200)}</code>
      </td>
      <td class="detail muted">{clip(detailOf(job), 200)}</td>
      <td class="time">{startedAt === null ? "–" : formatDuration((endedAt ?? now) - startedAt)}</td>
      <td class="time submitted muted" title={formatDate(submittedAt)}>
        {formatAge(now - submittedAt)}
      </td>
    </tr>
  );
}

function detailOf({ status, message, attempts, stopRequestedAt, progress, metadata = {} }: JobInfo): string {
  if (status === "PENDING") return message.replace(/^Job has not started yet: it is w/, "W");
  if (status === "FAILED") return message.split(" Last lines of its log:", 1)[0] as string;
  if (status === "RUNNING" && stopRequestedAt !== null) return "Stopping";
  if (status === "RUNNING" && progress !== null) return `Progress: ${JSON.stringify(progress)}`;
  const notes = Object.entries(metadata).map(([key, value]) => `${key}: ${value}`);
  return (attempts.length > 1 ? [`Attempt ${attempts.length}`, ...notes] : notes).join(" · ");
}
