// A bare number is refused: 90 is seconds to some tools, minutes to others and milliseconds to JavaScript.
export const DURATION_RULE = "must be a duration with a unit, such as 500ms, 90s, 1h30m or 7d";
export const SIZE_RULE = "must be a size with a unit, such as 512MB or 2GB";

const SIZE_PREFIXES = ["", "K", "M", "G", "T", "P"];
const TIME_UNITS: [spellings: RegExp, ms: number][] = [
  [/^(ms|msecs?|milliseconds?)$/i, 1],
  [/^(s|secs?|seconds?)$/i, 1000],
  [/^(m|mins?|minutes?)$/i, 60_000],
  [/^(h|hrs?|hours?)$/i, 3_600_000],
  [/^(d|days?)$/i, 86_400_000],
  [/^(w|weeks?)$/i, 7 * 86_400_000],
  [/^(y|yrs?|years?)$/i, 365.25 * 86_400_000],
];

/** In milliseconds, or undefined for anything that breaks `DURATION_RULE`. */
export function parseDuration(text: string): number | undefined {
  if (text === "0") return 0;
  if (text.length > 100 || !/^(\s*\d*\.?\d+ ?[a-z]+)+\s*$/i.test(text)) return undefined;
  let total = 0;
  for (const [, amount, unit = ""] of text.matchAll(/([\d.]+) ?([a-z]+)/gi))
    total += Number(amount) * (TIME_UNITS.find(([spellings]) => spellings.test(unit))?.[1] ?? Number.NaN);
  return Number.isNaN(total) ? undefined : Math.round(total);
}

/** In bytes. Units are powers of 1024 with or without the "i", as in Docker and Slurm. */
export function parseSize(text: string): number | undefined {
  if (text === "0") return 0;
  const [, amount, prefix = ""] = /^\s*(\d+(?:\.\d+)?|\.\d+) ?(?:([kmgtp])i?b?|b)\s*$/i.exec(text) ?? [];
  return amount === undefined
    ? undefined
    : Math.round(Number(amount) * 1024 ** SIZE_PREFIXES.indexOf(prefix.toUpperCase()));
}

/** As `parseDuration` reads it. */
export function formatDuration(milliseconds: number): string {
  const whole = Math.max(0, Math.round(milliseconds));
  if (whole < 1000) return `${whole}ms`;
  if (whole < 10_000) return `${Math.floor(whole / 100) / 10}s`;
  const seconds = Math.floor(whole / 1000);
  const pair = (large: string, small: string, count: number, ratio: number): string =>
    `${Math.floor(count / ratio)}${large}${count % ratio ? `${count % ratio}${small}` : ""}`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return pair("m", "s", seconds, 60);
  if (seconds < 86_400) return pair("h", "m", Math.floor(seconds / 60), 60);
  return pair("d", "h", Math.floor(seconds / 3600), 24);
}

/** How long ago, in its largest whole unit. */
export function formatAge(milliseconds: number): string {
  if (milliseconds < 1000) return "just now";
  const [, count, unit] = /^(\d+)[.\d]*([a-z])/.exec(formatDuration(milliseconds)) ?? [];
  return `${count} ${unit === "m" ? "min" : unit} ago`;
}

export function formatSize(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_PREFIXES.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${power === 0 ? "" : `${SIZE_PREFIXES[power]}i`}B`;
}

/** Local time, as `2027-01-31 23:59:59.999`. */
function localTime(epochMs: number): string {
  return new Date(epochMs - new Date(epochMs).getTimezoneOffset() * 60_000).toISOString().replace("T", " ");
}

export const formatDate = (epochMs: number): string => localTime(epochMs).slice(0, 19);
export const formatTime = (epochMs: number): string => localTime(epochMs).slice(11, 19);
export const formatExactTime = (epochMs: number): string => localTime(epochMs).slice(11, 23);

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
