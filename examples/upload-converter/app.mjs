// A web app that converts uploads in the background. Kill it and start it again: no conversion is lost.
//
//   node app.mjs                                         # in any project that has troupe installed
//   curl --data-binary @big.log localhost:3000/uploads   # answers at once, with an id
//   curl localhost:3000/uploads/ID                       # status and progress
//   curl -o big.log.br localhost:3000/uploads/ID/result  # waits for the conversion
//   curl -X DELETE localhost:3000/uploads/ID             # stops it
import { randomUUID } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { mkdir } from "node:fs/promises";
import { createServer } from "node:http";
import { resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { createRuntime } from "troupe";

const runtime = await createRuntime({ stateDir: ".troupe" });
await mkdir("uploads", { recursive: true });
const pathsOf = (id) => [resolve("uploads", id), resolve("uploads", `${id}.br`)];

async function accept(request) {
  const id = randomUUID();
  await pipeline(request, createWriteStream(pathsOf(id)[0]));
  const module = new URL("convert.mjs", import.meta.url);
  await runtime.submit({ id, module, exportName: "compress", args: pathsOf(id), timeoutMs: 600_000, retries: 1 });
  return { id };
}

async function describe(job) {
  const { status, message, progress } = await job.info();
  return { status, message, progress, sizes: status === "SUCCEEDED" ? await job.result() : undefined };
}

async function answer(request, response) {
  const reply = (status, body) =>
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  if (request.method === "POST" && request.url === "/uploads") return reply(202, await accept(request));

  const [, id = "", wantsResult] = /^\/uploads\/([\w-]+)(\/result)?$/.exec(request.url) ?? [];
  const job = await runtime.getJob(id);
  if (!job) return reply(404, { message: "There is no such upload." });
  if (request.method === "DELETE") await job.stop();
  if (!wantsResult) return reply(200, await describe(job));
  if ((await job.wait()).status !== "SUCCEEDED") return reply(409, await describe(job));
  await pipeline(createReadStream(pathsOf(job.id)[1]), response);
}

const server = createServer((request, response) =>
  answer(request, response).catch((error) => {
    console.error(error);
    response.destroy();
  }),
);
server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});
