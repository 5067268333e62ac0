import { useEffect, useState } from "preact/hooks";
import type { RuntimeStats } from "../runtime/runtime.js";
import { ActorsView } from "./actors-view.js";
import { type Connection, connection } from "./api.js";
import { InspectView } from "./inspect-view.js";
import { JobView } from "./job-view.js";
import { JobsView } from "./jobs-view.js";
import { route } from "./route.js";
import { useShared } from "./shared-value.js";
import { SignIn } from "./sign-in.js";
import { SubmitForm } from "./submit-form.js";
import { ThemeSwitch } from "./theme.js";
import { usePolled } from "./use-polled.js";

const VIEWS = { jobs: "Jobs", actors: "Actors", inspect: "Inspect" };

const CONNECTION_WORDS: Record<Connection, string> = {
  connecting: "Connecting",
  live: "Live",
  lost: "Disconnected",
  signedOut: "Signed out",
};

export function App() {
  const state = useShared(connection);
  return state === "signedOut" ? <SignIn /> : <Console state={state} />;
}

function Console({ state }: { state: Connection }) {
  const { view: asked, subject, query } = useShared(route);
  const view = Object.hasOwn(VIEWS, asked) ? (asked as keyof typeof VIEWS) : "jobs";
  const { data: stats } = usePolled<RuntimeStats>("v1/stats", 500);
  const [isSubmitting, setIsSubmitting] = useState(false);
  const openForm = (): void => setIsSubmitting(true);

  useEffect(() => {
    document.title = `${subject || VIEWS[view]} · Troupe`;
    scrollTo(0, 0);
  }, [view, subject]);

  return (
    <>
      <header class="top">
        <a class="brand" href="#/jobs">
          <img src="assets/icon.svg" alt="" width="24" height="24" />
          <span>Troupe</span>
        </a>
        <nav aria-label="Views">
          {Object.entries(VIEWS).map(([name, text]) => (
            <a key={name} href={`#/${name}`} aria-current={name === view ? "page" : undefined}>
              {text}
            </a>
          ))}
        </nav>
        <span class="connection" data-tone={state} role="status">
          <span>{CONNECTION_WORDS[state]}</span>
        </span>
        <ThemeSwitch />
        <button type="button" class="primary" onClick={openForm}>
          New job
        </button>
      </header>
      {state === "lost" && (
        <p class="banner" data-tone="lost" role="alert">
          <b>The server is not answering.</b> This is the last that was heard. The page reconnects by itself.
        </p>
      )}
      {stats?.storeError && (
        <p class="banner" data-tone="FAILED" role="alert">
          {stats.storeError}
        </p>
      )}
      {stats?.paused && (
        <p class="banner" data-tone="PENDING">
          <b>The queue is paused.</b> No job starts until <code>troupe resume</code>.
        </p>
      )}
      <main class={state === "lost" ? "stale" : undefined}>
        {view === "jobs" && subject && <JobView key={subject} id={subject} />}
        {view === "jobs" && !subject && <JobsView stats={stats} query={query} onNewJob={openForm} />}
        {view === "actors" && <ActorsView />}
        {view === "inspect" && <InspectView />}
      </main>
      {isSubmitting && <SubmitForm onClose={() => setIsSubmitting(false)} />}
    </>
  );
}
