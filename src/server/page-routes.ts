import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { FastifyInstance } from "fastify";
import * as v from "valibot";
import { fields, wholeNumber } from "../../actors/basics/validation.js";
import { logRangeOf } from "../store/logs/job-log.js";
import { sizeOfLog } from "../store/logs/read-log.js";
import { entryPath } from "../system/entry-path.js";
import type { JobRequest, ServerContext } from "./context.js";
import { HISTORY_SECONDS, HistoryRecorder } from "./history.js";
import { readLogWindow } from "./log-window.js";
import { parseQuery } from "./query.js";
import { described } from "./route-docs.js";

const FILES: Record<string, [name: string, type: string]> = {
  "/": ["index.html", "text/html"],
  "/assets/page.js": ["page.js", "text/javascript"],
  "/assets/layout-worker.js": ["layout-worker.js", "text/javascript"],
  "/assets/machines-worker.js": ["machines-worker.js", "text/javascript"],
  "/assets/styles.css": ["styles.css", "text/css"],
  "/assets/icon.svg": ["icon.svg", "image/svg+xml"],
};

const PAGE_HEADERS = {
  "content-security-policy": [
    "default-src 'none'",
    ...["script", "style", "img", "connect", "worker"].map((kind) => `${kind}-src 'self'`),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    // No text can become markup or code, whatever the page's own script does.
    "require-trusted-types-for 'script'",
    "trusted-types workers",
  ].join("; "),
  "referrer-policy": "no-referrer",
  // Stately's inspector, which the page may open, answers through its opener.
  "cross-origin-opener-policy": "same-origin-allow-popups",
};

const historyQuery = fields({ seconds: v.optional(wholeNumber(1, HISTORY_SECONDS), 120) });
const windowQuery = fields({
  attempt: v.optional(wholeNumber(1)),
  from: v.optional(wholeNumber(0)),
  to: v.optional(wholeNumber(0)),
});

/** The web page's files, which hold no data, and the routes that it needs beyond the others. */
export function addPageRoutes(app: FastifyInstance, context: ServerContext): void {
  for (const [url, [name, type]] of Object.entries(FILES)) {
    app.get(url, { config: { isOpen: true, ignoresQuery: true } }, (_request, reply) => {
      reply.headers(PAGE_HEADERS).type(`${type}; charset=utf-8`);
      return readFile(join(entryPath("web/page"), "..", name));
    });
  }

  const history = new HistoryRecorder(context.runtime, context.onError);
  app.addHook("onClose", async () => history.close());
  const historyDoc = described("Recent throughput, queue length and resource use", { query: historyQuery });
  app.get("/v1/history", historyDoc, (request) => history.read(parseQuery(historyQuery, request).seconds));

  const windowDoc = described("Read a screenful of a log: from an offset, up to one, or at its end", {
    query: windowQuery,
  });
  app.get("/v1/jobs/:id/log-window", windowDoc, async (request: JobRequest, reply) => {
    const { attempt, ...place } = parseQuery(windowQuery, request);
    const { record } = await context.find(request);
    const log = context.storage.jobs.logOf(record);
    const range = logRangeOf(record, { attempt });
    const size = await sizeOfLog(log, range);
    const etag = `"${record.seq}-${size}"`;
    reply.header("etag", etag);
    if (request.headers["if-none-match"] === etag) return reply.code(304).send();
    return readLogWindow({ log, offset: range.start, size }, place);
  });
}
