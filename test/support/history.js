import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { HEAVY_JOB, onHistoryCall } from "./history-faults.js";

/** For the source of a host, to give it `strikeHistoryCall` and `HEAVY_JOB`. */
export const IMPORT_FAULTS = `import { strikeHistoryCall, HEAVY_JOB } from "${new URL("history-faults.js", import.meta.url)}";`;

/** Resolves once every job that has finished is in the history. */
export async function moveToHistory(runtime) {
  let stop;
  const hasBegun = new Promise((resolve) => {
    stop = onHistoryCall((method) => method === "add" && resolve());
  });
  const { id } = await runtime.run(HEAVY_JOB);
  await hasBegun.finally(stop);
  // A deletion waits for the move.
  await runtime.delete(id);
}

/** An executor whose jobs end at once, with the exit code that is their entrypoint. */
export const instant = {
  start: ({ spec }, report) => report.ended({ exitCode: Number.parseInt(spec.entrypoint, 10) || 0 }),
  attach() {},
  stop() {},
};

export async function allJobs(runtime, filter) {
  const jobs = [];
  for (let page = {}; page.nextCursor !== null; jobs.push(...page.jobs))
    page = await runtime.list({ limit: 5000, ...filter, cursor: page.nextCursor });
  return jobs;
}

function lineOf(value) {
  const json = JSON.stringify(value);
  return `${crc32(json).toString(16).padStart(8, "0")} ${json}\n`;
}

export const oldLogOf = (id) => (id.endsWith("00") ? `log of ${id}\n` : "");

/**
 * Writes a folder of format 1 with `count` finished jobs. Every seventh has failed, every hundredth has a log, and
 * the journal's last line deletes the first. Returns the ids of the others, newest first.
 */
export function writeOldFolder(stateDir, count, message = "It failed.") {
  mkdirSync(join(stateDir, "logs"), { recursive: true });
  const failure = { errorType: "JOB_ENTRYPOINT_COMMAND_ERROR", exitReason: "FAILED", message };
  const ids = Array.from({ length: count }, (_, index) => `old-${index + 1}`);
  const lines = ids.map((id, index) => {
    const seq = index + 1;
    if (oldLogOf(id)) writeFileSync(join(stateDir, `logs/${seq}-1.log`), oldLogOf(id));
    return lineOf([
      ["submit", seq, id, 1, { entrypoint: "true", cwd: "/" }],
      ["admit", seq, 2, `t${seq}`],
      ["start", seq, 3],
      seq % 7 ? ["end", seq, "SUCCEEDED", { at: 4, exitCode: 0 }] : ["end", seq, "FAILED", { at: 4, failure }],
    ]);
  });
  const journal = [lineOf({ format: 1, lastSeq: 0 }), ...lines, lineOf([["delete", 1]]), lineOf([])];
  writeFileSync(join(stateDir, "journal"), journal.join(""));
  return ids.slice(1).reverse();
}
