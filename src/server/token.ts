import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { orIf } from "../../actors/basics/errors.js";
import { checkToken, tokenFromEnvironment } from "../protocol/token.js";
import type { StateFolder } from "../store/state-folder.js";
import { replaceFile } from "../system/durable-files.js";

interface ServerToken {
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
  const kept = await readFile(tokenPath, "utf8").catch(orIf(undefined, "ENOENT"));
  if (kept !== undefined) return { token: checkToken(kept, `The token in ${tokenPath}`), tokenPath };
  await replaceFile(tokenPath, `${token}\n`);
  return { token, tokenPath };
}
