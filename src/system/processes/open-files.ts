import { lstatSync, readdirSync, readlinkSync, statSync } from "node:fs";
import { unless } from "../../../actors/basics/errors.js";
import { readProc, UNREADABLE } from "./process-table.js";

export interface PipeEnd {
  pipe: string;
  canRead: boolean;
  canWrite: boolean;
}

export interface OpenFiles {
  /** Named or not. */
  pipes: PipeEnd[];
  /** Whether its stdin is a socket, which is what Node.js gives a child in place of a pipe. */
  readsSocket: boolean;
  /** Whether it takes TCP connections. */
  isServer: boolean;
}

const UNSEEN = [...UNREADABLE, "ESTALE", "EIO"];

/** Linux only. Elsewhere a process seems to have nothing open. */
export function openFilesOf(pid: number): OpenFiles {
  const links = (unless(UNREADABLE, () => readdirSync(`/proc/${pid}/fd`)) ?? []).map((fd) => {
    const path = `/proc/${pid}/fd/${fd}`;
    return { fd, path, target: unless(UNSEEN, () => readlinkSync(path)) ?? "" };
  });
  const sockets = links.filter(({ target }) => target.startsWith("socket:"));
  const listening = sockets.some(({ fd }) => Number(fd) > 2) ? listeningSocketsOf(pid) : [];
  return {
    pipes: links.flatMap(({ path, target }) => unless(UNSEEN, () => pipeEndAt(path, target)) ?? []),
    readsSocket: sockets.some(({ fd }) => fd === "0"),
    isServer: sockets.some(({ target }) => listening.includes(target)),
  };
}

function pipeEndAt(path: string, target: string): PipeEnd | undefined {
  const stats = target.startsWith("/") ? statSync(path) : undefined;
  if (!target.startsWith("pipe:") && !stats?.isFIFO()) return undefined;
  // The link's own mode tells how the descriptor was opened.
  const { mode } = lstatSync(path);
  return {
    pipe: stats ? `${stats.dev}:${stats.ino}` : target,
    canRead: (mode & 0o400) > 0,
    canWrite: (mode & 0o200) > 0,
  };
}

function listeningSocketsOf(pid: number): string[] {
  const rows = `${readProc(pid, "net/tcp")}${readProc(pid, "net/tcp6")}`
    .split("\n")
    .map((row) => row.trim().split(/ +/));
  return rows.filter((columns) => columns[3] === "0A").map((columns) => `socket:[${columns[9]}]`);
}
