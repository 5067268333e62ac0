const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" } as const;
const time = new Intl.DateTimeFormat(undefined, clock);
const exactTime = new Intl.DateTimeFormat(undefined, { ...clock, fractionalSecondDigits: 3 });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export const formatCount = (count: number): string => whole.format(count);
export const formatAmount = (amount: number): string => compact.format(amount);
export const formatTime = (at: number): string => time.format(at);
export const formatExactTime = (at: number): string => exactTime.format(at);
export const formatDate = (at: number): string => dateAndTime.format(at);

export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  const seconds = Math.floor(ms / 1000);
  if (seconds < 10) return `${(ms / 1000).toFixed(1)} s`;
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${seconds % 60} s`;
  const hours = Math.floor(minutes / 60);
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

export const formatAge = (ms: number): string =>
  ms < 1000 ? "just now" : `${formatDuration(ms).replace(/\.\d| \d+ \w+$/, "")} ago`;

export function formatBytes(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

export const formatResource = (name: string, amount: number): string =>
  name.endsWith("Bytes") ? formatBytes(amount) : formatAmount(amount);

export const capitalize = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1).toLowerCase();

export const clip = (text: string, length: number): string =>
  text.length > length ? `${text.slice(0, length)}…` : text;
