import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { codeOf } from "../../actors/basics/errors.js";
import { checkToken, tokenFromEnvironment } from "../protocol/token.js";
import type { StateFolder } from "../store/state-folder.js";
import { replaceFile } from "../system/durable-files.js";

export interface ServerToken {
  token: string;
  /** The file that holds it, if it was generated into the state folder. */
  tokenPath: string | undefined;
}

/** A generated token is kept, so that clients and browsers stay signed in across restarts. */
export async function chooseToken(given: string | undefined, folder: StateFolder): Promise<ServerToken> {
  const chosen = given === undefined ? tokenFromEnvironment() : checkToken(given, "token");
  if (chosen !== undefined) return { token: chosen, tokenPath: undefined };

  const token = randomBytes(32).toString("hex");
  if (folder.isTemporary) return { token, tokenPath: undefined };
  const tokenPath = join(folder.path, "token");
  try {
    return { token: checkToken(await readFile(tokenPath, "utf8"), `The token in ${tokenPath}`), tokenPath };
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
  }
  await replaceFile(tokenPath, `${token}\n`);
  return { token, tokenPath };
}
