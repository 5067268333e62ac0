import { TroupeError } from "../../actors/basics/errors.js";

/** The `1` in `/v1`. */
export const API_VERSION = 1;

/** Where in the log a reply's first byte is. A reader that is cut off adds what it has got, and asks from there. */
export const LOG_OFFSET_HEADER = "troupe-log-offset";

const LARGEST_PAGE = 10_000;

/** From this many jobs on, one list of the unfinished costs less than a request for each. */
export const MANY_JOBS = 1000;

type Page<Info> = { jobs: Info[]; nextCursor: string | null };
type ListPage<Info> = (place: { cursor: string | null; limit: number }) => Promise<Page<Info>>;

/** Up to `limit` jobs, over as many pages as it takes. */
export async function readPages<Info>(list: ListPage<Info>, limit = Number.POSITIVE_INFINITY) {
  const jobs: Info[] = [];
  let cursor: string | null = null;
  do {
    const page: Page<Info> = await list({ cursor, limit: Math.min(LARGEST_PAGE, limit - jobs.length) });
    jobs.push(...page.jobs);
    cursor = page.nextCursor;
  } while (cursor !== null && jobs.length < limit);
  return { jobs, hasMore: cursor !== null };
}

/** An id as part of a URL. Those that a URL cannot hold belong to no job. */
export function pathPartOf(id: string): string {
  if (typeof id === "string" && /^(?!\.\.?$)[^\p{Cs}]{1,768}$/u.test(id)) return encodeURIComponent(id);
  throw new TroupeError("JOB_NOT_FOUND", `Job ${JSON.stringify(id)} does not exist.`);
}

/** Options as a query string: a list joined by commas, and a dictionary as `name.KEY=VALUE`. */
export function queryOf(options: object): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined || value === null) continue;
    if (typeof value !== "object" || Array.isArray(value)) query.set(name, String(value));
    else for (const [key, text] of Object.entries(value)) query.set(`${name}.${key}`, String(text));
  }
  return query.size > 0 ? `?${query}` : "";
}

const DICTIONARIES = new Set(["envVars", "metadata", "labelSelector", "custom"]);

/** JSON in which a value that it cannot hold is null, which the server refuses, rather than `{}` or nothing. */
export function exactJson(value: unknown): string {
  return JSON.stringify(value ?? null, (key, part) => {
    if (typeof part !== "object") return ["bigint", "function", "symbol"].includes(typeof part) ? null : part;
    if (part instanceof Map || part instanceof Set) return null;
    // Elsewhere, undefined means that an option is not set.
    if (!DICTIONARIES.has(key) || part?.constructor !== Object) return part;
    return Object.fromEntries(Object.entries(part).map(([name, entry]) => [name, entry ?? null]));
  });
}

/** The name under which our client uploads a zip. The server checks the bytes against it. */
export const checksumNameOf = (sha256: string): string => `${CHECKSUM_PREFIX}${sha256}.zip`;
export const CHECKSUM_PREFIX = "_troupe_sha256_";

/** How Ray's clients, and so ours, name an uploaded zip. */
export const PACKAGE_SCHEME = "gcs://";
