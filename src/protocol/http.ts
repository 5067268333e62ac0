import type { Agent, IncomingMessage, OutgoingHttpHeaders } from "node:http";
import type { RequestOptions } from "node:https";
import type { Readable } from "node:stream";
import { codeOf, type ErrorCode, messageOf, TroupeError } from "../../actors/basics/errors.js";
import { rest, spreadBackoffMs } from "../system/retry.js";

const DEFAULT_RETRY_FOR_MS = 30_000;
const FIRST_BACKOFF_MS = 20;
const LONGEST_BACKOFF_MS = 1000;
const SILENCE_MS = 60_000;
const MAX_SOCKETS = 64;
const BUSY_STATUSES = [429, 502, 503, 504];
const NEVER_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "EHOSTUNREACH", "ENETUNREACH"];

export interface HttpOptions {
  /** Such as `http://127.0.0.1:8265`. It may have a path, for a server behind a proxy. */
  address: string;
  token?: string;
  /** Sent with every request, for a proxy that wants its own. */
  headers?: Record<string, string>;
  /** The certificate to trust for HTTPS, as PEM text, in place of the usual ones. */
  ca?: string | Uint8Array;
  /** How long to keep trying a server that does not answer. Default: 30,000. */
  retryForMs?: number;
}

export interface HttpRequest {
  /** Default: GET. */
  method?: "POST" | "PUT" | "DELETE";
  path: string;
  headers?: OutgoingHttpHeaders;
  /** A function is called for each try. */
  body?: string | (() => Readable);
  signal?: AbortSignal;
  /** It lasts, so it gets a socket of its own and holds up no other request. */
  isStream?: boolean;
  /** How long a silence means that the server has gone. 0 for no limit. */
  silenceMs?: number;
  /** It is tried again only if it cannot have arrived. */
  isUnsafe?: boolean;
  retryForMs?: number;
  /** Called when a try has failed that may have taken effect all the same. */
  onDoubt?: () => void;
}

type Cuttable = { destroy(error: Error): void };

/** A server's refusal. */
export class HttpError extends TroupeError {
  readonly status: number;

  constructor(status: number, code: ErrorCode, message: string, field?: string) {
    super(code, message, { field });
    this.status = status;
  }
}

/** Deletes a job. That it is not found is no error if an earlier try may have deleted it. */
export async function deleteJob(send: (request: HttpRequest) => Promise<unknown>, path: string, signal?: AbortSignal) {
  let mayBeDone = false;
  await send({ method: "DELETE", path, signal, onDoubt: () => (mayBeDone = true) }).catch((error) => {
    if (!mayBeDone || codeOf(error) !== "JOB_NOT_FOUND") throw error;
  });
}

export function clientClosed(): TroupeError {
  return new TroupeError("RUNTIME_CLOSED", "The client is closed. Open another with connect().");
}

/** Requests to one server, over kept connections, with retries. Not `fetch`, which takes 60 ms to load. */
export class Http {
  readonly address: string;
  readonly headers: Record<string, string>;
  readonly ca: Buffer | undefined;
  /** No request that changes anything is sent before this resolves. */
  changesWaitFor: Promise<void> | undefined;
  readonly retryForMs: number;
  readonly #trust: RequestOptions & { allowPartialTrustChain?: boolean };
  readonly #module: typeof import("node:http");
  readonly #agent: Agent;
  readonly #underWay = new Set<Cuttable>();
  #isClosed = false;

  /** `pinned` is the one certificate to accept, whoever signed it and whatever names it has. */
  constructor({ address, token, headers, ca, retryForMs = DEFAULT_RETRY_FOR_MS }: HttpOptions, pinned?: string) {
    this.address = parseAddress(address);
    this.headers = { ...(token && { authorization: `Bearer ${token}` }), ...headers };
    this.ca = ca === undefined ? undefined : Buffer.from(ca);
    this.#trust = pinned
      ? { ca: pinned, allowPartialTrustChain: true, checkServerIdentity: () => undefined }
      : { ca: this.ca };
    this.retryForMs = retryForMs;
    // An import would also evaluate the module's lazy exports, which on later Nodes load all of `fetch`.
    this.#module = process.getBuiltinModule(this.address.startsWith("https:") ? "node:https" : "node:http") as never;
    this.#agent = new this.#module.Agent({ keepAlive: true, maxSockets: MAX_SOCKETS, timeout: SILENCE_MS });
  }

  async bytes(request: HttpRequest): Promise<Buffer> {
    if (request.method) await this.changesWaitFor;
    return this.retrying(request, async () => readAll(await this.#send(request)));
  }

  async json<Reply>(request: HttpRequest): Promise<Reply> {
    const bytes = await this.bytes(request);
    try {
      return JSON.parse(bytes.toString());
    } catch {
      throw new TroupeError("SERVER_ERROR", `${this.address} did not answer with JSON. Is it a Troupe or Ray server?`);
    }
  }

  /** Resolves once the reply's head has come. Reading its body is the caller's task. */
  open(request: HttpRequest): Promise<IncomingMessage> {
    return this.retrying(request, () => this.#send({ ...request, isStream: true }));
  }

  /** Repeats `attempt` with back-off while it fails in a way that may pass. */
  async retrying<Result>(request: Omit<HttpRequest, "path">, attempt: () => Promise<Result>): Promise<Result> {
    const { signal, retryForMs = this.retryForMs } = request;
    let deadline: number | undefined;
    for (let failures = 0; ; failures++) {
      this.checkWanted(signal);
      try {
        return await attempt();
      } catch (error) {
        this.checkWanted(signal);
        const mayHaveArrived = !NEVER_SENT.includes(codeOf(error) ?? "");
        deadline ??= performance.now() + retryForMs;
        if (!mayPass(error) || (request.isUnsafe && mayHaveArrived) || performance.now() >= deadline) {
          throw error instanceof TroupeError ? error : this.#unreachable(error);
        }
        if (mayHaveArrived) request.onDoubt?.();
        await rest(spreadBackoffMs(FIRST_BACKOFF_MS, failures, LONGEST_BACKOFF_MS), { signal });
      }
    }
  }

  /** Throws once the client is closed or the signal has aborted. */
  checkWanted(signal?: AbortSignal): void {
    signal?.throwIfAborted();
    if (this.#isClosed) throw clientClosed();
  }

  /** Has `close` cut off this connection too, until the returned function is called. */
  track(connection: Cuttable): () => void {
    this.#underWay.add(connection);
    return () => this.#underWay.delete(connection);
  }

  close(): void {
    this.#isClosed = true;
    for (const request of this.#underWay) request.destroy(clientClosed());
    this.#agent.destroy();
  }

  async #send({ method, path, headers, body, signal, isStream, silenceMs = SILENCE_MS }: HttpRequest) {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const agent = isStream ? false : this.#agent;
      const allHeaders = { ...(typeof body === "string" && JSON_CONTENT), ...this.headers, ...headers };
      const options = { method, headers: allHeaders, agent, signal, ...this.#trust, timeout: silenceMs };
      const request = this.#module.request(this.address + path, options, resolve).on("error", reject);
      request.once("close", this.track(request));
      request.on("timeout", () => request.destroy(Object.assign(new Error("it fell silent"), { code: "ETIMEDOUT" })));
      if (isStream) request.setSocketKeepAlive(true, SILENCE_MS);
      if (typeof body !== "function") request.end(body);
      else
        body()
          .on("error", (error) => request.destroy(unreadable(error)))
          .pipe(request);
    });
    if (response.statusCode === 200) return response;
    throw await refusalIn(response);
  }

  #unreachable(cause: unknown): TroupeError {
    const why = messageOf(cause) || codeOf(cause);
    const remedy = /CERT_|_CERT$|LEAF_SIGNATURE/.test(codeOf(cause) ?? "")
      ? "Its certificate must be current, have that name, and be trusted through NODE_EXTRA_CA_CERTS or the option ca"
      : "Check the address, and that the server is running";
    const message = `Could not reach ${this.address} (${why}). ${remedy}.`;
    return new TroupeError("SERVER_UNREACHABLE", message, { cause });
  }
}

function unreadable(cause: unknown): TroupeError {
  return new TroupeError("INVALID_INPUT", `Could not read what was to be uploaded: ${messageOf(cause)}`, { cause });
}

const JSON_CONTENT = { "content-type": "application/json" };

/** A system's error, such as ECONNRESET, may pass. A certificate that is not trusted will not. */
export function mayPass(error: unknown): boolean {
  if (error instanceof HttpError) return BUSY_STATUSES.includes(error.status);
  return /^E(?!RR_|PROTO)/.test(codeOf(error) ?? "");
}

export function parseAddress(address: string): string {
  const text = String(address).trim();
  const url = URL.parse(text.includes("://") ? text : `http://${text}`);
  if (url && /^https?:$/.test(url.protocol) && !url.username) return url.origin + url.pathname.replace(/\/+$/, "");
  throw new TroupeError("INVALID_INPUT", "address must be like http://127.0.0.1:8265.", { field: "address" });
}

async function readAll(response: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for await (const chunk of response) chunks.push(chunk);
  return Buffer.concat(chunks);
}

const CODE_OF_STATUS: Record<number, ErrorCode> = {
  400: "INVALID_INPUT",
  401: "UNAUTHORIZED",
  403: "FORBIDDEN",
  404: "NOT_FOUND",
  413: "LIMIT_EXCEEDED",
};

/** Our own routes send an error's fields. Ray's send text, at worst a traceback. */
export async function refusalIn(response: IncomingMessage): Promise<HttpError> {
  const status = response.statusCode ?? 0;
  const text = (await readAll(response)).toString().trim();
  if (text.startsWith('{"code":"')) {
    const { code, message, field } = JSON.parse(text);
    return new HttpError(status, code, message, field);
  }
  const isPage = text === "" || text.startsWith("<");
  const message = isPage ? `The server answered ${status} ${response.statusMessage}.` : causeIn(text);
  return new HttpError(status, CODE_OF_STATUS[status] ?? "SERVER_ERROR", message.slice(0, 2000));
}

function causeIn(text: string): string {
  return text.split("\n").findLast((line) => /^[\w.]*(Error|Exception): /.test(line)) ?? text;
}
