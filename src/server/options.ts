import * as v from "valibot";
import { fields, wholeNumber } from "../../actors/basics/validation.js";
import { INTERNALS } from "../runtime/internals.js";
import type { Runtime } from "../runtime/runtime.js";

export const DEFAULT_PORT = 8265;
const DEFAULT_HOST = "127.0.0.1";

export interface ServeOptions {
  runtime: Runtime;
  /** Default: 8265. With 0, any free one. */
  port?: number;
  /** The address to listen on. Default: 127.0.0.1. */
  host?: string;
  /** Default: `$TROUPE_TOKEN`, `$RAY_AUTH_TOKEN`, or else one that is generated and kept in the state folder. */
  token?: string;
  /** Further names by which clients reach the server, such as a proxy's. */
  allowedHosts?: string[];
  /** Serves HTTPS. Both are PEM text. */
  tls?: { cert: string | Uint8Array; key: string | Uint8Array };
  /** Hears of each fault of the server's own, of which the client is told no more than "500". */
  onError?: (error: unknown) => void;
}

const HOST_RULE = "must be a host's name or address, with no scheme or port";
const PEM_RULE = "must be PEM text, not a path";
const pem = v.pipe(
  v.union([v.string(), v.instance(Uint8Array)], PEM_RULE),
  v.transform((text) => Buffer.from(text)),
  v.check((bytes) => bytes.includes("-----BEGIN"), PEM_RULE),
);
const hostName = v.pipe(v.string(HOST_RULE), v.regex(/^(?:[\w.-]+|[\da-f]*:[\da-f]*:[\w:.%]*)$/i, HOST_RULE));

export const serveOptionsSchema = fields({
  runtime: v.custom<Runtime>((input) => INTERNALS in Object(input), "must be what createRuntime() resolves to"),
  port: v.optional(wholeNumber(0, 65_535), DEFAULT_PORT),
  host: v.optional(hostName, DEFAULT_HOST),
  token: v.optional(v.string("must be a string")),
  allowedHosts: v.optional(v.array(hostName, "must be an array of names"), []),
  tls: v.optional(fields({ cert: pem, key: pem })),
  onError: v.optional(v.function("must be a function")),
});

export type ServeSettings = v.InferOutput<typeof serveOptionsSchema>;
