import { SharedValue } from "./shared-value.js";

const READ_TIMEOUT_MS = 8000;
// The Date header has whole seconds, and takes a while to arrive.
const CLOCK_TOLERANCE_MS = 3000;

export type Connection = "connecting" | "live" | "lost" | "signedOut";

// 502 to 504 come from a proxy that has lost the server, or from a server that is closing.
const CONNECTION_AFTER: Record<number, Connection> = {
  401: "signedOut",
  403: "signedOut",
  502: "lost",
  503: "lost",
  504: "lost",
};

export const connection = new SharedValue<Connection>("connecting");
/** Counts the changes that this page has made, so that views need not wait for their next poll. */
export const changesMade = new SharedValue(0);

let clockLeadMs = 0;

/** The time by the server's clock, which is the one that jobs are timed with. */
export const serverNow = (): number => Date.now() + clockLeadMs;

export class ApiError extends Error {
  /** 0 if no answer came. */
  readonly status: number;
  readonly field: string | undefined;

  constructor(status: number, { message, field }: { message: string; field?: string }) {
    super(message);
    this.status = status;
    this.field = field;
  }
}

export const jobPath = (id: string): string => `v1/jobs/${encodeURIComponent(id)}`;

export function withQuery(path: string, query: Record<string, string | number | undefined>): string {
  const entries = Object.entries(query).flatMap(([name, value = ""]) => (value === "" ? [] : [[name, String(value)]]));
  return entries.length === 0 ? path : `${path}?${new URLSearchParams(entries)}`;
}

export interface Answer {
  text: string;
  etag: string | null;
}

/** Resolves to undefined for "not modified". */
async function request(path: string, init: RequestInit): Promise<Answer | undefined> {
  let response: Response;
  let text: string;
  try {
    response = await fetch(path, init);
    text = await response.text();
  } catch (error) {
    if ((error as Error).name !== "AbortError") connection.set("lost");
    throw new ApiError(0, { message: "The server did not answer." });
  }
  const { status, headers } = response;
  connection.set(CONNECTION_AFTER[status] ?? "live");
  const leadMs = Date.parse(headers.get("date") ?? "") - Date.now();
  clockLeadMs = Math.abs(leadMs) > CLOCK_TOLERANCE_MS ? leadMs : 0;
  if (status === 304) return undefined;
  if (response.ok) return { text, etag: headers.get("etag") };
  const isJson = headers.get("content-type")?.startsWith("application/json");
  throw new ApiError(status, isJson ? JSON.parse(text) : { message: text });
}

/** Resolves to undefined if the answer is the same as the `last`. */
export async function read(path: string, last: Answer | undefined, signal: AbortSignal): Promise<Answer | undefined> {
  const answer = await request(path, {
    headers: last?.etag ? { "if-none-match": last.etag } : {},
    signal: AbortSignal.any([signal, AbortSignal.timeout(READ_TIMEOUT_MS)]),
  });
  return answer?.text === last?.text ? undefined : answer;
}

export async function change<Result>(method: "POST" | "DELETE", path: string, body?: unknown): Promise<Result> {
  const content =
    body === undefined ? {} : { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  const answer = await request(path, { method, ...content });
  changesMade.set(changesMade.value + 1);
  return answer && JSON.parse(answer.text);
}

/** Trades the token for a cookie that scripts cannot read. The page keeps nothing of it. */
export async function signIn(token: string): Promise<void> {
  await request("api/authenticate", { method: "POST", headers: { authorization: `Bearer ${token}` } });
  changesMade.set(changesMade.value + 1);
}
