import { once } from "node:events";
import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest, type RequestOptions } from "node:https";
import { json, text } from "node:stream/consumers";
import type { KubeConfig } from "@kubernetes/client-node";
import { codeOf, messageOf } from "../../actors/basics/errors.js";
import { SubmitError } from "./adapter.js";

const REQUEST_TIMEOUT_MS = 30_000;
const CONFIG_LIFETIME_MS = 300_000;
const PAGE_SIZE = "500";

export interface ApiSettings {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
}

export interface ApiRequest {
  method?: "GET" | "POST" | "DELETE";
  query?: Record<string, string>;
  body?: object;
  /** For a stream that may rightly be silent for long. It keeps no program alive. */
  isEndless?: boolean;
  signal: AbortSignal;
}

/** The API server answered, and not with success. */
export class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export const hasStatus = (error: unknown, ...statuses: number[]): boolean =>
  error instanceof ApiError && statuses.includes(error.status);

/** For `.catch()`: gives `fallback` for a refusal with one of these statuses, and rethrows any other error. */
export function orIfStatus<Fallback>(fallback: Fallback, ...statuses: number[]): (error: unknown) => Fallback {
  return (error) => {
    if (hasStatus(error, ...statuses)) return fallback;
    throw error;
  };
}

/**
 * Requests within one namespace. The official client supplies configuration and credentials. Its own calls are not
 * used, since its log stream can be neither cancelled while connecting nor seen to break.
 */
export class KubernetesApi {
  readonly #settings: ApiSettings;
  #loaded: { config: KubeConfig; at: number } | undefined;

  constructor(settings: ApiSettings) {
    this.#settings = settings;
  }

  /** `group` is such as "api/v1" or "apis/batch/v1". */
  async open(
    group: string,
    path: string,
    { method, query, body, isEndless, signal }: ApiRequest,
  ): Promise<IncomingMessage> {
    const config = await this.#config();
    const namespace =
      this.#settings.namespace ?? config.getContextObject(config.currentContext)?.namespace ?? "default";
    const server = config.getCurrentCluster()?.server.replace(/\/$/, "");
    const url = new URL(
      `${server}/${group}/namespaces/${encodeURIComponent(namespace)}/${path}?${new URLSearchParams(query)}`,
    );
    const options: RequestOptions = { method, signal, headers: { accept: "application/json, */*" } };
    await config.applyToHTTPSOptions(options);

    const request = (url.protocol === "http:" ? httpRequest : httpsRequest)(url, options);
    if (isEndless) request.on("socket", (socket) => socket.setKeepAlive(true, REQUEST_TIMEOUT_MS).unref());
    else request.setTimeout(REQUEST_TIMEOUT_MS, () => request.destroy(new Error(`${url.host} did not answer in time`)));
    if (body) request.setHeader("content-type", "application/json");
    // Once there is a response, its reader hears of errors.
    request.on("error", () => {}).end(body && JSON.stringify(body));
    const [response] = (await once(request, "response")) as [IncomingMessage];
    const { statusCode = 0 } = response;
    if (statusCode < 300) return response;
    const reply = await text(response);
    const isStatus = response.headers["content-type"] === "application/json";
    throw new ApiError(statusCode, isStatus ? JSON.parse(reply).message : `${statusCode} ${reply.slice(0, 200)}`);
  }

  async call<Reply>(group: string, path: string, request: ApiRequest): Promise<Reply> {
    return json(await this.open(group, path, request)) as Promise<Reply>;
  }

  async list<Item>(
    group: string,
    path: string,
    { query, signal }: ApiRequest,
  ): Promise<{ items: Item[]; version: string }> {
    const items: Item[] = [];
    for (let next = ""; ; ) {
      type Page = { items: Item[]; metadata: { continue?: string; resourceVersion: string } };
      const page = await this.call<Page>(group, path, {
        query: { ...query, limit: PAGE_SIZE, continue: next },
        signal,
      });
      for (const item of page.items) items.push(item);
      if (!page.metadata.continue) return { items, version: page.metadata.resourceVersion };
      next = page.metadata.continue;
    }
  }

  /** Loaded again now and then, since credentials are rotated. */
  async #config(): Promise<KubeConfig> {
    if (this.#loaded && Date.now() - this.#loaded.at < CONFIG_LIFETIME_MS) return this.#loaded.config;
    const { KubeConfig } = await import("@kubernetes/client-node").catch((cause) => {
      const problem =
        codeOf(cause) === "ERR_MODULE_NOT_FOUND" ? "is not installed" : `did not load (${messageOf(cause)})`;
      throw new SubmitError(`the Kubernetes client ${problem}. Run: npm install @kubernetes/client-node@1.4`, {
        cause,
      });
    });
    const { kubeconfig, context } = this.#settings;
    const config = new KubeConfig();
    try {
      if (kubeconfig) config.loadFromFile(kubeconfig);
      else config.loadFromDefault();
    } catch (cause) {
      // A YAML error goes on to quote the file, which holds credentials.
      throw new SubmitError(`the kubeconfig could not be read: ${messageOf(cause).split("\n")[0]}`);
    }
    if (context) config.setCurrentContext(context);
    // With no configuration at all, the client makes up one that points at an open port on this machine.
    if (!config.getCurrentCluster() || config.currentContext === "loaded-context")
      throw new SubmitError("no Kubernetes cluster is configured. Check the executor's kubeconfig and context.");
    this.#loaded = { config, at: Date.now() };
    return config;
  }
}
