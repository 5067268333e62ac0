import fs from "node:fs";
import { tolerate } from "../../../actors/basics/errors.js";
import type { Call } from "./call.js";
import type { CallContext } from "./call-context.js";
import type { Patches } from "./patches.js";

/** Takes what JavaScript writes to stdout or stderr. Returns false to let it go where it would have gone. */
export type Print = (bytes: Uint8Array) => boolean;

type Data = string | NodeJS.ArrayBufferView;

function bytesOf(data: Data, encoding?: unknown): Uint8Array {
  if (typeof data !== "string") return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  return Buffer.from(data, typeof encoding === "string" ? (encoding as BufferEncoding) : "utf8");
}

/** The bytes that these arguments of `fs.write` stand for. */
function bytesToWrite([data, second, third]: unknown[]): Uint8Array {
  if (Array.isArray(data)) return Buffer.concat(data.map((part) => bytesOf(part)));
  if (typeof data === "string") return bytesOf(data, third);
  const { offset, length }: { offset?: unknown; length?: unknown } = (typeof second === "object" && second) || {
    offset: second,
    length: third,
  };
  const start = typeof offset === "number" ? offset : 0;
  return bytesOf(data as Data).subarray(start, typeof length === "number" ? start + length : undefined);
}

type Listener = (...args: unknown[]) => void;

/** The next job needs the stream too, so it only seems to end, to the listeners that the running call has added. */
function endForOneCall(patches: Patches, context: CallContext, stream: NodeJS.WriteStream): () => void {
  const added = new WeakMap<Call, [event: string, listener: Listener][]>();
  const note = (event: string, listener: Listener): void => {
    const { running } = context;
    if (running) added.set(running, [...(added.get(running) ?? []), [event, listener]]);
  };
  stream.on("newListener", note);
  patches.add(() => stream.off("newListener", note));
  return () => {
    const own = added.get(context.origin as Call) ?? [];
    added.delete(context.origin as Call);
    for (const due of ["finish", "close"])
      for (const [event, listener] of own)
        if (event === due && stream.listeners(due).includes(listener)) listener.call(stream);
    for (const [event, listener] of own) stream.off(event, listener);
  };
}

/**
 * Makes every such write at once. A thread's own streams wait for its event loop, which a busy function never reaches,
 * and a write that was still under way as a job ended would land in the next job's log.
 */
export function redirectOutput(patches: Patches, context: CallContext, print: Print): void {
  for (const stream of [process.stdout, process.stderr]) {
    const seemToEnd = endForOneCall(patches, context, stream);
    for (const method of ["write", "end"] as const) {
      patches.wrap(stream, method, (original) => (...args: unknown[]) => {
        const [data, encoding] = args;
        const hasData = typeof data === "string" || ArrayBuffer.isView(data);
        if ((!hasData && method === "write") || !print(bytesOf(hasData ? (data as Data) : "", encoding)))
          return Reflect.apply(original, stream, args);
        const callback = args.at(-1);
        if (typeof callback === "function") process.nextTick(callback);
        if (method === "write") return true;
        process.nextTick(seemToEnd);
        return stream;
      });
    }
  }
  for (const method of ["write", "writev", "writeSync", "writevSync"] as const) {
    patches.wrap(fs, method, (original) => {
      const write = (fd: number, ...args: unknown[]): unknown => {
        const bytes = (fd === 1 || fd === 2) && bytesToWrite(args);
        if (!bytes || !print(bytes)) return Reflect.apply(original, fs, [fd, ...args]);
        if (method.endsWith("Sync")) return bytes.length;
        return process.nextTick(args.at(-1) as () => void, null, bytes.length, args[0]);
      };
      // `util.promisify` looks for a symbol on it.
      return Object.defineProperties(write, Object.getOwnPropertyDescriptors(original));
    });
  }
}

// Taken before any patch.
const { writeSync } = fs;
const pause = new Int32Array(new SharedArrayBuffer(4));

export const sleep = (ms: number): unknown => Atomics.wait(pause, 0, 0, ms);

/** Waits for room even in a pipe that another process has made non-blocking. */
export function writeAll(fd: number, data: Uint8Array | string): void {
  for (let done = 0; done < data.length; ) {
    try {
      // Text must be short enough for a pipe to take it whole.
      done += typeof data === "string" ? writeSync(fd, data) : writeSync(fd, data, done);
    } catch (error) {
      tolerate(error, "EAGAIN");
      sleep(1);
    }
  }
}
