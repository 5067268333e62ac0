import { once } from "node:events";
import { mkdtemp, rm, symlink } from "node:fs/promises";
import { connect, type Server, type Socket } from "node:net";
import { basename, dirname, join } from "node:path";
import { codeOf } from "../../actors/basics/errors.js";

// A socket's path has room for about 104 bytes, and a longer one is silently cut.
const LONGEST_SOCKET_PATH = 100;
const NOBODY_LISTENS: ReadonlySet<string | undefined> = new Set(["ECONNREFUSED", "ECONNRESET", "ENOENT", "ENOTSOCK"]);

async function withShortPath<Result>(path: string, use: (shortPath: string) => Promise<Result>): Promise<Result> {
  if (Buffer.byteLength(path) <= LONGEST_SOCKET_PATH) return use(path);
  // Not os.tmpdir(), which may be deep itself.
  const shortcut = await mkdtemp("/tmp/troupe-");
  try {
    await symlink(dirname(path), join(shortcut, "to"));
    return await use(join(shortcut, "to", basename(path)));
  } finally {
    await rm(shortcut, { recursive: true, force: true });
  }
}

export function listenAt(server: Server, path: string): Promise<unknown> {
  // Without `exclusive`, a cluster worker would have its primary process listen for it.
  return withShortPath(path, (shortPath) => once(server.listen({ path: shortPath, exclusive: true }), "listening"));
}

/** Undefined if no live process listens there. The kernel answers that, so a frozen process still counts as live. */
export function connectTo(path: string): Promise<Socket | undefined> {
  return withShortPath(path, async (shortPath) => {
    const socket = connect(shortPath);
    try {
      await once(socket, "connect");
      return socket;
    } catch (error) {
      if (NOBODY_LISTENS.has(codeOf(error))) return undefined;
      throw error;
    }
  });
}

export function isListenedAt(path: string): Promise<boolean> {
  // A frozen listener's backlog fills up in the end, and then connecting gives EAGAIN.
  return connectTo(path).then(
    (socket) => socket?.destroy() !== undefined,
    (error) => codeOf(error) === "EAGAIN" || Promise.reject(error),
  );
}
