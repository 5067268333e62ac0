import { useMemo, useState } from "preact/hooks";
import { describeWork } from "../../machines/job-spec.js";
import { trailOf } from "../../machines/job-trail.js";
import { isFinal } from "../../machines/statuses.js";
import type { JobInfo } from "../jobs/job-info.js";
import { change, jobPath, withQuery } from "./api.js";
import { FailureNote } from "./failure-note.js";
import { jobChart } from "./job-chart.js";
import { JobFacts } from "./job-facts.js";
import { LogView } from "./log-view.js";
import { Badge, Card, Dialog, Empty, Problem, useAction } from "./parts.js";
import { jobLink } from "./route.js";
import { Statechart } from "./statechart.js";
import { Timeline } from "./timeline.js";
import { usePolled } from "./use-polled.js";

export function JobView({ id }: { id: string }) {
  const { data: job, error } = usePolled<JobInfo>(jobPath(id), 300);
  if (error?.status === 404) {
    return (
      <Empty title="No such job">
        <p>
          There is no job <code>{id}</code>. It may have been deleted.
        </p>
        <a href="#/jobs">Back to all jobs</a>
      </Empty>
    );
  }
  // An id can be deleted and used again.
  return job ? <Job key={job.submittedAt} job={job} /> : <Problem error={error} />;
}

function Job({ job }: { job: JobInfo }) {
  const trail = useMemo(() => trailOf(job), [job]);
  return (
    <>
      <header class="heading">
        <div>
          <h1>{job.id}</h1>
          <Badge tone={job.status} />
          <Actions job={job} />
        </div>
        <code class="work">{describeWork(job)}</code>
      </header>
      {job.status === "FAILED" && <FailureNote failure={job} />}
      <Card title="State" tools={job.status !== "FAILED" && <span class="muted">{job.message}</span>}>
        <Statechart chart={jobChart} trail={trail.map(({ state }) => state)} label="The job's statechart" />
      </Card>
      <div class="columns">
        <LogView job={job} />
        <div>
          <Timeline trail={trail} isOver={isFinal(job.status)} />
          <JobFacts job={job} />
        </div>
      </div>
    </>
  );
}

function Actions({ job }: { job: JobInfo }) {
  const { run, isBusy, error } = useAction();
  const [isConfirming, setIsConfirming] = useState(false);
  // With its time, so that a later job with the same id is left alone.
  const pathTo = (action: string): string => withQuery(jobPath(job.id) + action, { submittedAt: job.submittedAt });
  const stop = () => change("POST", pathTo("/stop"));
  const rerun = async (): Promise<void> => {
    location.hash = jobLink((await change<JobInfo>("POST", pathTo("/rerun"))).id);
  };
  const remove = async (): Promise<void> => {
    setIsConfirming(false);
    await change("DELETE", pathTo(""));
    location.hash = "#/jobs";
  };

  return (
    <div class="actions">
      <Problem error={error} />
      {isFinal(job.status) ? (
        <>
          <button key="rerun" type="button" onClick={() => run(rerun)}>
            Run again
          </button>
          <button key="delete" type="button" class="danger" onClick={() => setIsConfirming(true)}>
            Delete
          </button>
        </>
      ) : (
        <button key="stop" type="button" class="danger" disabled={isBusy} onClick={() => run(stop)}>
          {job.stopRequestedAt === null ? "Stop" : "Stopping…"}
        </button>
      )}
      {isConfirming && (
        <Dialog title="Delete this job?" onClose={() => setIsConfirming(false)}>
          <p>
            The record and log of <code>{job.id}</code> are removed for good.
          </p>
          <footer>
            <button type="button" onClick={() => setIsConfirming(false)}>
              Keep it
            </button>
            <button type="button" class="danger" onClick={() => run(remove)}>
              Delete job
            </button>
          </footer>
        </Dialog>
      )}
    </div>
  );
}
