import { SharedValue } from "./shared-value.js";

export interface Route {
  view: string;
  /** What follows the view in the address, such as a job's id. */
  subject: string;
  query: URLSearchParams;
}

function parse(hash: string): Route {
  // The printed link is `#token=...`, or `#/view?token=...`.
  const url = new URL(hash.startsWith("#/") ? `/.${hash.slice(1)}` : `/?${hash.slice(1)}`, location.origin);
  const [, view, subject = ""] = url.pathname.split("/");
  return { view: view || "jobs", subject: decodeOrKeep(subject), query: url.searchParams };
}

function decodeOrKeep(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export const route = new SharedValue(parse(location.hash));

export const jobLink = (id: string): string => `#/jobs/${encodeURIComponent(id)}`;

export function readAddress(): void {
  route.set(parse(location.hash));
}

/** Changes the address's query without adding to the history. An empty value removes its name. */
export function setQuery(changes: Record<string, string>): void {
  const { view, subject, query } = route.value;
  const entries = Object.entries({ ...Object.fromEntries(query), ...changes }).filter(([, value]) => value !== "");
  const path = subject ? `${view}/${encodeURIComponent(subject)}` : view;
  history.replaceState(null, "", `#/${path}${entries.length > 0 ? `?${new URLSearchParams(entries)}` : ""}`);
  readAddress();
}
