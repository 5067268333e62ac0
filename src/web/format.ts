import { formatSize } from "../system/quantities.js";

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const formatCount = (count: number): string => whole.format(count);
export const formatAmount = (amount: number): string => compact.format(amount);

export const formatResource = (name: string, amount: number): string =>
  name.endsWith("Bytes") ? formatSize(amount) : formatAmount(amount);

export const capitalize = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1).toLowerCase();

export const clip = (text: string, length: number): string =>
  text.length > length ? `${text.slice(0, length)}…` : text;
