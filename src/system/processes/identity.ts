import { getPriority } from "node:os";
import { readShortProc } from "./process-table.js";

const INHERITED = /^(Umask|Uid|Gid|Groups|Cap\w+|NoNewPrivs|Cpus_allowed):.*/gm;

/** Changes whenever what a child would inherit of this process's rights and limits does. */
export function ownIdentity(): string {
  const status = readShortProc("self", "status").match(INHERITED)?.join() ?? "";
  // Asking Node.js for the umask sets it for a moment, which other threads would feel.
  const umask = status.includes("Umask") ? 0 : process.umask();
  const ids = [process.getuid, process.geteuid, process.getgid, process.getegid, process.getgroups].map((get) =>
    get?.(),
  );
  return [status, umask, ids, getPriority(), readShortProc("self", "limits")].join();
}
