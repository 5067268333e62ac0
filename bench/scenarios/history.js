import { figures, withTempDir } from "../harness/measure.js";
import { inProcess } from "../harness/troupe.js";

const JOBS = 1_000_000;
const IN_FLIGHT = 5000;
const HEAP_MB = 128;
const NO_OP = { module: new URL("../fixtures/no-op.js", import.meta.url).href };

// The time includes the close, which makes the last move.
const program = (stateDir) => `
  import { createRuntime } from "troupe";
  import { perSecond } from "./harness/measure.js";
  const runtime = await createRuntime(${JSON.stringify({ stateDir })});
  let left = ${JOBS};
  const submitter = async () => {
    while (left-- > 0) await (await runtime.submit(${JSON.stringify(NO_OP)})).result();
  };
  const runAll = () => Promise.all(Array.from({ length: ${IN_FLIGHT} }, submitter)).then(() => runtime.close());
  console.log(await perSecond(${JOBS}, runAll));`;

export default async function* history() {
  const rate = await withTempDir((stateDir) => inProcess(program(stateDir), [`--max-old-space-size=${HEAP_MB}`]));
  yield figures("A million no-op functions, all kept", "jobs a second", { [`in a heap of ${HEAP_MB} MB`]: rate });
}
