// Preloaded into every Node.js program of a job. Node.js makes a pipe non-blocking for all who share it, queues what
// the pipe refuses, and drops that at its exit. This gives it the blocking streams that it would have for a file.
// It may run on any version of Node.js, and must never be the reason that a program fails.

// biome-ignore-all lint/style/useNodejsImportProtocol: old versions do not know the prefix.

const fs: typeof import("node:fs") = require("fs");

function isJobOutput(fd: number): boolean {
  try {
    const stats = fs.fstatSync(fd);
    return stats.isFIFO() && String(stats.ino) === process.env.TROUPE_OUTPUT;
  } catch {
    // The descriptor is closed, which is for Node.js to deal with.
    return false;
  }
}

function writeAll(fd: number, bytes: Buffer): void {
  for (let done = 0; done < bytes.length; ) {
    try {
      done += fs.writeSync(fd, bytes, done, bytes.length - done);
    } catch (error) {
      // A neighbour that was started without this file has made the pipe non-blocking.
      if ((error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
  }
}

function blockingStream(fd: number): object {
  const { Writable }: typeof import("node:stream") = require("stream");
  const stream = new Writable({
    write(chunk, _encoding, done) {
      try {
        writeAll(fd, chunk);
      } catch (error) {
        return done(error as Error);
      }
      done();
    },
    // As with Node's own, ending or destroying it leaves it usable.
    destroy(error, done) {
      done(error);
      Reflect.get(this, "_undestroy").call(this);
    },
  });
  return Object.assign(stream, { fd, _type: "fs", _isStdio: true, destroySoon: stream.destroy });
}

for (const [name, fd] of [
  ["stdout", 1],
  ["stderr", 2],
] as const) {
  const nodesOwn = Object.getOwnPropertyDescriptor(process, name);
  if (!nodesOwn?.get || !nodesOwn.configurable) continue;
  const getNodesOwn = nodesOwn.get;
  let stream: object | undefined;
  const get = (): object | undefined => {
    if (!stream)
      stream =
        require("worker_threads").isMainThread && isJobOutput(fd) ? blockingStream(fd) : getNodesOwn.call(process);
    return stream;
  };
  Object.defineProperty(process, name, { configurable: true, enumerable: true, get });
}
