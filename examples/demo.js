// Four real jobs, and four different ends: `npm run demo`.
import { createRuntime } from "troupe";

const runtime = await createRuntime({ resources: { cpus: 4 } });
runtime.on("job.finished", ({ id, status, errorType, message }) => {
  console.log(`${id.padEnd(10)} ${status.padEnd(9)} ${errorType ?? ""}\n    ${message.replaceAll("\n", "\n    ")}`);
});

async function start(id, entrypoint) {
  const job = await runtime.submit({ id, entrypoint });
  for await (const _firstOutput of job.tailLogs()) break;
  return job;
}

await runtime.run({ id: "success", entrypoint: "echo hello" });
await runtime.run({ id: "failure", entrypoint: "echo 'no such dataset' >&2; exit 3" });

// The background child goes too.
const stopped = await start("stop", "sleep 600 & echo waiting; wait");
await stopped.stop();

const orphaned = await start("supervisor", "echo working; sleep 600");
await runtime.actors.kill(await runtime.actors.get(orphaned.id, { namespace: "supervisors" }));
await orphaned.wait();

await runtime.close();
