import { createReadStream, createWriteStream } from "node:fs";
import { rename, stat } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { createBrotliCompress } from "node:zlib";
import { currentJob } from "troupe/job";

/** Compresses a file. It runs in the runner process, so however long it takes, the web app stays responsive. */
export async function compress(input, output) {
  const { signal, progress } = currentJob();
  const { size } = await stat(input);
  const source = createReadStream(input);
  source.on("data", () => progress(source.bytesRead / size));
  await pipeline(source, createBrotliCompress(), createWriteStream(`${output}.part`), { signal });
  await rename(`${output}.part`, output);
  return { inputBytes: size, outputBytes: (await stat(output)).size };
}
