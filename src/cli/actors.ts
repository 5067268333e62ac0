import type { ActorInfo } from "../runtime/actors.js";
import { formatAge } from "../system/quantities.js";
import { type Column, table } from "./table.js";
import { openServer, type TargetFlags } from "./target.js";
import { print, printJson, remark } from "./terminal.js";

const COLUMNS: Column<ActorInfo>[] = [
  { title: "NAMESPACE", cell: ({ namespace }) => namespace, narrowest: 16 },
  { title: "NAME", cell: ({ name }) => name, narrowest: 16 },
  { title: "KIND", cell: ({ kind }) => kind },
  { title: "HEALTH", cell: ({ health }) => ({ text: health, style: health === "healthy" ? "green" : "yellow" }) },
  { title: "THREAD", cell: ({ threadId }) => String(threadId) },
  { title: "RESTARTS", cell: ({ restarts }) => String(restarts) },
  { title: "ANSWERED", cell: ({ lastPingAt }) => (lastPingAt ? formatAge(Date.now() - lastPingAt) : "") },
];

export async function actors(flags: TargetFlags & { namespace?: string }): Promise<void> {
  const found = await (await openServer(flags)).actors.list({ namespace: flags.namespace });
  if (flags.json) await printJson(found);
  else if (found.length > 0) await print(table(COLUMNS, found));
  else remark("There are no actors.");
}
