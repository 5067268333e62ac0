import { on, once } from "node:events";
import type { IncomingMessage } from "node:http";
import { setTimeout as delay } from "node:timers/promises";
import type { WebSocket } from "ws";
import { codeOf, type ErrorCode } from "../../../actors/basics/errors.js";
import { isFinal } from "../../../machines/statuses.js";
import { exactJson, pathPartOf } from "../api.js";
import { deleteJob, type Http, HttpError, type HttpRequest, mayPass, refusalIn } from "../http.js";
import type { RayJobRecord, RaySubmitRequest } from "./wire.js";

const NORMAL_CLOSURE = 1000;
const RESUME_MS = 250;
const FRAMES_AHEAD = 64;

const pathOf = (id: string): string => `/api/jobs/${pathPartOf(id)}`;

/** Ray's Jobs API as a client sees it. It throws `HttpError`s, with our codes, and `SERVER_UNREACHABLE`. */
export class RayApi {
  readonly http: Http;

  constructor(http: Http) {
    this.http = http;
  }

  /** Having its id, the job runs once however often the request has to be sent. */
  async submit(job: RaySubmitRequest & { submission_id: string }, signal?: AbortSignal): Promise<void> {
    let mayBeOurs = false;
    const onDoubt = () => (mayBeOurs = true);
    await this.#call({ method: "POST", path: "/api/jobs/", body: exactJson(job), signal, onDoubt }).catch(
      async (error) => {
        if (!mayBeOurs || codeOf(error) !== "ID_TAKEN") throw error;
        if ((await this.get(job.submission_id, signal)).entrypoint !== job.entrypoint) throw error;
      },
    );
  }

  list(signal?: AbortSignal): Promise<RayJobRecord[]> {
    return this.http.json({ path: "/api/jobs/", signal });
  }

  async get(id: string, signal?: AbortSignal): Promise<RayJobRecord> {
    return this.#call({ path: pathOf(id), signal });
  }

  /** False if the job was already over. */
  async stop(id: string, signal?: AbortSignal): Promise<boolean> {
    return (await this.#call<{ stopped: boolean }>({ method: "POST", path: `${pathOf(id)}/stop`, signal })).stopped;
  }

  async delete(id: string, signal?: AbortSignal): Promise<void> {
    await deleteJob((request) => this.#call(request), pathOf(id), signal);
  }

  async logs(id: string, signal?: AbortSignal): Promise<string> {
    return (await this.#call<{ logs: string }>({ path: `${pathOf(id)}/logs`, signal })).logs;
  }

  /** The log's bytes from `offset` until the job has ended. Ray replays from the start, so a resumed tail skips. */
  async *tail(
    id: string,
    { offset = 0, signal }: { offset?: number; signal?: AbortSignal } = {},
  ): AsyncGenerator<Buffer> {
    const url = `${this.http.address.replace(/^http/, "ws")}${pathOf(id)}/logs/tail`;
    for (let given = offset; ; await delay(RESUME_MS)) {
      const { socket, frames, closed } = await this.http
        .retrying({ signal }, () => this.#open(url, signal))
        .catch(recode);
      let position = 0;
      try {
        for await (const [frame] of frames as AsyncIterable<[Buffer]>) {
          const fresh = frame.subarray(Math.max(0, given - position));
          position += frame.length;
          given += fresh.length;
          if (fresh.length > 0) yield fresh;
        }
        // Ray also closes normally when its own source breaks.
        if ((await closed) === NORMAL_CLOSURE && isFinal((await this.get(id, signal)).status)) return;
      } catch (error) {
        this.http.checkWanted(signal);
        // If the trouble lasts, opening it again says so.
        if (!mayPass(error) && codeOf(error) !== "SERVER_UNREACHABLE") throw error;
      } finally {
        socket.terminate();
      }
    }
  }

  async #open(url: string, signal: AbortSignal | undefined) {
    const { WebSocket } = await import("ws");
    const { headers, ca } = this.http;
    // Offered compression, Ray's dashboard fails to read its own backend, and closes having sent nothing.
    const options = { headers, ca, handshakeTimeout: 60_000, perMessageDeflate: false };
    // Its errors reach `frames`, and the wait for "open".
    const socket: WebSocket = new WebSocket(url, options).on("error", () => {});
    const release = this.http.track({ destroy: () => socket.terminate() });
    // Listening begins now, since the first frames can come with the handshake.
    const frames = on(socket, "message", { signal, close: ["close"], highWaterMark: FRAMES_AHEAD });
    const closed = new Promise<number>((resolve) => socket.once("close", resolve)).finally(release);
    const refused = new Promise<IncomingMessage>((resolve) =>
      socket.once("unexpected-response", (_, reply) => resolve(reply)),
    );
    try {
      await Promise.race([
        once(socket, "open", { signal }),
        refused.then(async (reply) => Promise.reject(await refusalIn(reply))),
      ]);
    } catch (error) {
      socket.terminate();
      throw error;
    }
    return { socket, frames, closed };
  }

  #call<Reply>(request: HttpRequest): Promise<Reply> {
    return this.http.json<Reply>(request).catch(recode);
  }
}

/** Ray answers a caller's mistakes with 500, so only their wording tells them apart. */
const CODE_OF_WORDING: [RegExp, ErrorCode][] = [
  [/already exists/, "ID_TAKEN"],
  [/non-terminal state|Stop it before deleting/, "JOB_NOT_FINISHED"],
  [/^Job .* does not exist/, "JOB_NOT_FOUND"],
];

function recode(error: unknown): never {
  if (!(error instanceof HttpError)) throw error;
  const [, code] = CODE_OF_WORDING.find(([wording]) => wording.test(error.message)) ?? [];
  throw code ? new HttpError(error.status, code, error.message) : error;
}
