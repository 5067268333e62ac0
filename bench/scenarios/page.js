import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { createRuntime } from "troupe";
import { serve } from "troupe/server";
import { launchChromium } from "../../test/support/chromium.js";
import { compare, figures, percentile, withTempDir } from "../harness/measure.js";
import { fillStore } from "../harness/store.js";
import { instant } from "../harness/troupe.js";

const STORED_JOBS = 100_000;
const JOBS_PER_SECOND = 1000;
const LOG_BYTES = 2 ** 30;
const WATCH_MS = 2000;
const LOG_LINE = "\x1b[32mINFO\x1b[0m step finished: loss 0.0132, accuracy 97.4%, 1,024 samples in 212 ms";

/** What each view shows once it has content. */
const VIEWS = {
  jobs: ["jobs", "tbody tr"],
  "a job with the log": ["jobs/big-log", ".log .bold"],
  actors: ["actors", "tbody tr"],
  inspect: ["inspect", ".machines li"],
};

/** Finishes jobs at a steady rate until stopped, and then gives the rate that was really reached. */
function startLoad(runtime) {
  const began = performance.now();
  let [submitted, finished] = [0, 0];
  const timer = setInterval(() => {
    for (; submitted < ((performance.now() - began) * JOBS_PER_SECOND) / 1000; submitted++) {
      runtime.run({ entrypoint: "resize --width 640", executor: "instant" }).then(
        ({ status }) => (finished += Number(status === "SUCCEEDED")),
        () => {},
      );
    }
  }, 10);
  return () => {
    clearInterval(timer);
    return (1000 * finished) / (performance.now() - began);
  };
}

/** Runs in the page. Notes when content is first painted, and from then on the gaps between frames. */
function watchFrames(selector) {
  window.frameGaps = [];
  let last;
  const onFrame = () => {
    const now = performance.now();
    if (last) {
      window.contentAt ??= now;
      window.frameGaps.push(now - last);
    }
    if (last || document.querySelector(selector)) last = now;
    requestAnimationFrame(onFrame);
  };
  requestAnimationFrame(onFrame);
}

/** Runs in the page. The time from a click until the element holds the text. */
async function timeClick([label, selector, text]) {
  const began = performance.now();
  [...document.querySelectorAll("button")].find((button) => button.textContent.startsWith(label)).click();
  do await new Promise(requestAnimationFrame);
  while (!document.querySelector(selector)?.textContent.includes(text));
  return performance.now() - began;
}

const CLICKS = {
  jobs: { "filter to the one failed job": ["Failed", "tbody .id", "oldest"] },
  "a job with the log": { "jump to the log's start": ["Start", ".log", "first line"] },
};

export default async function* page({ rounds, full }) {
  yield* await withTempDir(async (stateDir) => {
    const first = await createRuntime({ stateDir });
    await first.run({ id: "oldest", entrypoint: "exit 1" });
    const entrypoint = `echo first line; yes '${LOG_LINE}' | head -c ${LOG_BYTES}; printf '\\n\\033[1mlast line\\n'`;
    assert.equal((await first.run({ id: "big-log", entrypoint })).status, "SUCCEEDED");
    await first.close();
    await fillStore(stateDir, STORED_JOBS);

    const runtime = await createRuntime({ stateDir, executors: { instant: instant() } });
    const server = await serve({ runtime, port: 0 });
    const browser = await launchChromium();
    const stopLoad = startLoad(runtime);
    try {
      // A new profile each time: nothing is cached, and signing in is part of the time.
      const openView = async ([view, selector]) => {
        const tab = await browser.newPage({ viewport: { width: 1440, height: 900 } });
        await tab.addInitScript(watchFrames, selector);
        await tab.goto(`${server.url}/#/${view}?token=${encodeURIComponent(server.token)}`);
        return { tab, contentMs: await (await tab.waitForFunction(() => window.contentAt)).jsonValue() };
      };
      const timeView = async (view) => {
        const { tab, contentMs } = await openView(view);
        await tab.close();
        return contentMs;
      };
      const firstMs = await timeView(VIEWS.jobs);
      const contenders = Object.entries(VIEWS).map(([name, view]) => ({ name, measure: () => timeView(view) }));
      const title = "From opening the link to content";
      const content = await compare({ title, unit: "ms", better: null, rounds, contenders });

      const [pauses, clicks] = [{}, {}];
      for (const [name, view] of Object.entries(VIEWS)) {
        const { tab } = await openView(view);
        await delay(full ? 10 * WATCH_MS : WATCH_MS);
        const frameGaps = await tab.evaluate(() => window.frameGaps);
        pauses[`${name}, longest`] = Math.max(...frameGaps);
        pauses[`${name}, median`] = percentile(frameGaps, 0.5);
        for (const [action, click] of Object.entries(CLICKS[name] ?? {}))
          clicks[action] = await tab.evaluate(timeClick, click);
        await tab.close();
      }
      return [
        figures(`Load, on top of ${STORED_JOBS} stored jobs and a 1 GiB log`, "jobs a second", {
          finished: stopLoad(),
        }),
        content,
        figures("The same, as the first page of a browser and a server that have just started", "ms", {
          jobs: firstMs,
        }),
        figures("Time between frames", "ms", pauses),
        figures("From a click to its result", "ms", clicks),
      ];
    } finally {
      stopLoad();
      await browser.close();
      await server.close();
      await runtime.close({ jobs: "stop" });
    }
  });
}
