import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "troupe/client";
import { WebSocket } from "ws";
import { compare, elapsedMs, figures, percentile, perSecond } from "../harness/measure.js";
import { withServer } from "../harness/server.js";
import { runAll, withRuntime } from "../harness/troupe.js";

const OPTIONS = { resources: { cpus: 4 } };
const LINES = 100;
const now = () => performance.timeOrigin + performance.now();

const withClient = (use) =>
  withServer(OPTIONS, async (server) => {
    const client = await connect({ address: server.url, token: server.token });
    return use(client, server).finally(() => client.close());
  });

export default async function* server({ rounds, full, command = "/bin/true" }) {
  const count = full ? 10_000 : 1000;
  const job = { entrypoint: command };
  yield* await withClient((client, { url, token }) =>
    withRuntime(OPTIONS, async (runtime) => {
      const batch = async () =>
        Promise.all((await client.submitMany(Array(count).fill(job))).map((one) => one.result()));
      const median = async (jobs) => {
        const times = [];
        while (times.length < 100) times.push(await elapsedMs(() => runAll(jobs, 1, job)));
        return percentile(times, 0.5);
      };
      await Promise.all([median(client), median(runtime)]);
      return [
        await compare({
          title: `${count} shell commands, 4 at a time`,
          unit: "jobs a second",
          rounds,
          contenders: [
            { name: "client, a request for each", measure: () => perSecond(count, () => runAll(client, count, job)) },
            { name: "client, submitMany", measure: () => perSecond(count, batch) },
            { name: "embedded (the limit)", measure: () => perSecond(count, () => runAll(runtime, count, job)) },
          ],
        }),
        await compare({
          title: "Submit to result for one command, p50",
          unit: "ms",
          better: "lower",
          rounds,
          contenders: [
            { name: "client", measure: () => median(client) },
            { name: "embedded (the limit)", measure: () => median(runtime) },
          ],
        }),
        await lineToFollower(client, url, token),
      ];
    }),
  );
}

/** The job prints the time, and each follower notes how old each line is when it comes. */
async function lineToFollower(client, url, token) {
  const printer = `let left = ${LINES}; const timer = setInterval(() => { console.log((${now})()); --left || clearInterval(timer); }, 13)`;
  const job = await client.submit({ entrypoint: [process.execPath, "--eval", printer] });
  const ages = { client: [], "Ray's websocket": [] };
  const note = (name, text) => {
    for (const line of text.match(/^[\d.]+$/gm) ?? []) ages[name].push(now() - Number(line));
  };
  const headers = { authorization: `Bearer ${token}` };
  const socket = new WebSocket(`${url.replace("http", "ws")}/api/jobs/${job.id}/logs/tail`, { headers });
  const closed = once(
    socket.on("message", (frame) => note("Ray's websocket", String(frame))),
    "close",
  );
  for await (const text of job.tailLogs()) note("client", text);
  await closed;
  const rows = Object.entries(ages).flatMap(([name, all]) => {
    assert.equal(all.length, LINES);
    return [
      [`${name}, p50`, percentile(all, 0.5)],
      [`${name}, worst`, Math.max(...all)],
    ];
  });
  return figures("From a printed line to a follower", "ms", Object.fromEntries(rows));
}
