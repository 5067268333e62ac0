import { customAlphabet } from "nanoid";

// No look-alikes, and no dash, which would read as a flag.
const randomText = customAlphabet("123456789abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ");

const IDS_PER_PREFIX = 4096;
let prefix = "";
let made = 0;

/**
 * A random id. Those made in a row share their first two characters, and so a few pages of the history's index,
 * where wholly random ones would each cost the writing of a page.
 */
export function newId(length = 12): string {
  if (made++ % IDS_PER_PREFIX === 0) prefix = randomText(2);
  return prefix + randomText(length - prefix.length);
}

/** Lower case, since clusters put tokens into names. */
export const randomName: (length: number) => string = customAlphabet("0123456789abcdefghijklmnopqrstuvwxyz");
