import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { connect } from "troupe/client";
import { WebSocket } from "ws";
import { elapsedMs, figures } from "../harness/measure.js";
import { withServer } from "../harness/server.js";

const SIZES = { "100 MB": 1e8, "1 GB": 1e9 };

async function lengthOf(chunks) {
  let length = 0;
  for await (const chunk of chunks) length += chunk.length;
  return length;
}

/** The server's peak memory while it serves a log whole, by each of its three ways. */
export default async function* serverLog() {
  const title = "The server's peak memory while it serves a log";
  if (process.platform !== "linux") {
    yield { title, unit: "MB", rows: [{ name: "peak", missing: "it is read from /proc" }] };
    return;
  }
  yield* await withServer({}, async ({ url, token, pid }) => {
    const client = await connect({ address: url, token });
    const headers = { authorization: `Bearer ${token}` };
    const readers = {
      client: (job) => lengthOf(job.streamLogs()),
      "Ray's logs": async ({ id }) =>
        lengthOf((await once(get(`${url}/api/jobs/${id}/logs`, { headers }), "response"))[0]),
      "Ray's websocket": async ({ id }) => {
        let length = 0;
        const socket = new WebSocket(`${url.replace("http", "ws")}/api/jobs/${id}/logs/tail`, { headers });
        await once(
          socket.on("message", (frame) => (length += frame.length)),
          "close",
        );
        return length;
      },
    };
    const peakMb = () => /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] * 1024e-6;
    const [peaks, speeds] = [{ idle: peakMb() }, {}];
    for (const [size, bytes] of Object.entries(SIZES)) {
      const job = await client.submit({ entrypoint: `yes 'epoch 12, step 3400: loss 0.4821' | head -c ${bytes}` });
      await job.result();
      for (const [name, read] of Object.entries(readers)) {
        // Starts the kernel's record of the peak afresh.
        writeFileSync(`/proc/${pid}/clear_refs`, "5");
        speeds[name] = bytes / 1000 / (await elapsedMs(async () => assert.ok((await read(job)) >= bytes)));
        peaks[`${size}, ${name}`] = peakMb();
      }
    }
    await client.close();
    return [figures(title, "MB", peaks), figures("Speed of serving 1 GB", "MB a second", speeds)];
  });
}
