import { TroupeError } from "../../actors/basics/errors.js";
import { TOKEN_VARIABLES } from "../system/host-environment.js";

/** Drops the space that files and shells leave around a token, and refuses one that no header could carry. */
export function checkToken(text: string, source: string): string {
  const token = String(text).trim();
  if (/^[!-~]{1,2048}$/.test(token)) return token;
  const message = `${source} must be 1 to 2048 ASCII letters, digits or symbols, with no spaces.`;
  throw new TroupeError("INVALID_INPUT", message, { field: "token" });
}

export function tokenFromEnvironment(): string | undefined {
  const name = TOKEN_VARIABLES.find((variable) => process.env[variable]);
  return name && checkToken(process.env[name] as string, name);
}
