import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { unless } from "../../actors/basics/errors.js";
import { HAS_PROC, readProcess } from "../system/processes/process-table.js";

/** In the state folder while a server is up. */
export const SERVER_FILE = "server.json";

export interface LocalServer {
  address: string;
  token: string;
  pid: number;
  /** On Linux, when the process started, which tells it from a later one with its pid. */
  birth?: number;
  /** What it presents, as PEM text, if it serves HTTPS. */
  certificate?: string;
}

/** `$TROUPE_STATE_DIR`, or else `troupe` in the user's state folder, which is `~/.local/state` by default. */
export function defaultStateDir(): string {
  const { TROUPE_STATE_DIR, XDG_STATE_HOME } = process.env;
  return resolve(TROUPE_STATE_DIR || join(XDG_STATE_HOME || join(homedir(), ".local", "state"), "troupe"));
}

/** The server that is serving a state folder, if one is. */
export function findServer(stateDir: string = defaultStateDir()): LocalServer | undefined {
  return unless(["ENOENT", "ENOTDIR", "ESRCH", "EPERM"], () => {
    const server: LocalServer = JSON.parse(readFileSync(join(stateDir, SERVER_FILE), "utf8"));
    // Signal 0 only asks whether it lives. A crashed server's port may have a new owner, who must not get the token.
    process.kill(server.pid, 0);
    const row = HAS_PROC ? readProcess(server.pid) : undefined;
    return row && (row.isZombie || row.birth !== server.birth) ? undefined : server;
  });
}
