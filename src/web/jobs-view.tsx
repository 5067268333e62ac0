import { useEffect, useRef, useState } from "preact/hooks";
import { JOB_STATUSES } from "../../machines/statuses.js";
import type { JobPage } from "../jobs/listing.js";
import type { RuntimeStats } from "../runtime/runtime.js";
import { withQuery } from "./api.js";
import { capitalize, formatCount } from "./format.js";
import { JobsTable } from "./jobs-table.js";
import { Card, Empty, Problem } from "./parts.js";
import { Plots } from "./plots.js";
import { setQuery } from "./route.js";
import { usePolled } from "./use-polled.js";

const PAGE_SIZE = 50;
const TYPING_PAUSE_MS = 150;

interface Props {
  stats: RuntimeStats | undefined;
  query: URLSearchParams;
  onNewJob(): void;
}

export function JobsView({ stats, query, onNewJob }: Props) {
  const status = query.get("status") ?? "";
  const search = query.get("search") ?? "";
  // The cursor of each page after the first, up to the one shown.
  const cursors = query.get("pages")?.split(".") ?? [];
  const { data, path, error } = usePolled<JobPage>(
    withQuery("v1/jobs", { status, search, cursor: cursors.at(-1), limit: PAGE_SIZE }),
    500,
  );
  const turnTo = (pages: string[]): void => setQuery({ pages: pages.join(".") });
  const total = stats && Object.values(stats.jobs).reduce((sum, count) => sum + count, 0);

  const tile = (value: string, text: string, count: number | undefined) => (
    <button
      key={text}
      type="button"
      class="tile"
      data-tone={value || "all"}
      aria-pressed={value === status}
      onClick={() => setQuery({ status: value === status ? "" : value, pages: "" })}
    >
      <span>{text}</span> <b>{count === undefined ? "–" : formatCount(count)}</b>
    </button>
  );

  return (
    <>
      <h1 class="unseen">Jobs</h1>
      <fieldset class="tiles" aria-label="Filter by status">
        {tile("", "All jobs", total)}
        {JOB_STATUSES.map((name) => tile(name, capitalize(name), stats?.jobs[name]))}
      </fieldset>
      <Plots stats={stats} />
      <Card
        title={status ? `${capitalize(status)} jobs` : "Jobs"}
        tools={
          <>
            <Search search={search} />
            <nav class="pager" aria-label="Pages">
              <button type="button" disabled={cursors.length === 0} onClick={() => turnTo(cursors.slice(0, -1))}>
                Newer
              </button>
              <span class="muted">Page {cursors.length + 1}</span>
              <button
                type="button"
                disabled={!data?.nextCursor}
                onClick={() => turnTo([...new Set([...cursors, data?.nextCursor as string])])}
              >
                Older
              </button>
            </nav>
          </>
        }
      >
        <Problem error={error} />
        {data && data.jobs.length > 0 && <JobsTable key={path} jobs={data.jobs} />}
        {data?.jobs.length === 0 && (status || search || cursors.length > 0) && (
          <Empty title="No job matches">
            <button type="button" onClick={() => setQuery({ status: "", search: "", pages: "" })}>
              Show all jobs
            </button>
          </Empty>
        )}
        {data?.jobs.length === 0 && !status && !search && cursors.length === 0 && (
          <Empty title="No jobs yet">
            <p>Submit one from a terminal or from here, and watch it run.</p>
            <code class="sample">troupe submit -- echo hello</code>
            <button type="button" class="primary" onClick={onNewJob}>
              Submit a job
            </button>
          </Empty>
        )}
      </Card>
    </>
  );
}

function Search({ search }: { search: string }) {
  const input = useRef<HTMLInputElement>(null);
  const [typed, setTyped] = useState(search);
  useEffect(() => setTyped(search), [search]);
  useEffect(() => {
    if (typed === search) return undefined;
    const timer = setTimeout(() => setQuery({ search: typed, pages: "" }), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed, search]);
  useEffect(() => {
    const focusOnSlash = (event: KeyboardEvent): void => {
      if (event.key !== "/" || (event.target as Element).closest("input, textarea, dialog")) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener("keydown", focusOnSlash);
    return () => removeEventListener("keydown", focusOnSlash);
  }, []);
  return (
    <input
      ref={input}
      type="search"
      aria-label="Search jobs"
      aria-keyshortcuts="/"
      placeholder="Search ids, commands and metadata"
      value={typed}
      onInput={(event) => setTyped(event.currentTarget.value)}
    />
  );
}
