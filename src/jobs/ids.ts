import { customAlphabet } from "nanoid";

// No look-alikes, and no dash, which would read as a flag.
export const newId = customAlphabet("123456789abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ", 12);
