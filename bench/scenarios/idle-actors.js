import { execaNode } from "execa";
import { figures } from "../harness/measure.js";

// V8 gives back the room that a burst took only after a quiet spell.
const IDLE_SECONDS = 30;
const PROGRAM = new URL("../fixtures/idle-actors.js", import.meta.url);

/** Each kind in a fresh process, whose growth includes the threads that the actors need. */
export default async function* idleActors({ full }) {
  for (const count of full ? [10_000, 100_000] : [10_000]) {
    const growthFor = async (exportName) =>
      JSON.parse((await execaNode(PROGRAM, [exportName, String(count), String(1000 * IDLE_SECONDS)])).stdout);
    const [classes, machines] = await Promise.all(["Echo", "toggle"].map(growthFor));
    yield figures(`Resident memory taken by ${count} actors`, "MB", {
      [`classes, idle for ${IDLE_SECONDS} s`]: classes.idle,
      "classes, just spawned": classes.burst,
      [`XState machines, idle for ${IDLE_SECONDS} s`]: machines.idle,
      "XState machines, just spawned": machines.burst,
    });
  }
}
