import { customAlphabet } from "nanoid";

// No look-alikes, and no dash, which would read as a flag.
export const newId = customAlphabet("123456789abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ", 12);

/** Lower case, since clusters put tokens into names. */
export const randomName: (length: number) => string = customAlphabet("0123456789abcdefghijklmnopqrstuvwxyz");
