import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { messageOf, TroupeError } from "../../actors/basics/errors.js";
import { Http, type HttpOptions, parseAddress } from "../protocol/http.js";
import { defaultStateDir, findServer } from "../protocol/local-server.js";
import { checkToken, tokenFromEnvironment } from "../protocol/token.js";
import { checkedOptions, refuse } from "./checked-options.js";
import { Client } from "./client.js";
import { TroupeBackend } from "./troupe-backend.js";

export interface ConnectOptions extends Omit<HttpOptions, "address"> {
  /** Default: `$TROUPE_ADDRESS`, or else the server of `stateDir`. */
  address?: string;
  /** Default: that of the server of `stateDir`, `$TROUPE_TOKEN`, `$RAY_AUTH_TOKEN` or `$RAY_AUTH_TOKEN_PATH`. */
  token?: string;
  /** The state folder whose server to use. Default: the user's, as for `troupe serve`. */
  stateDir?: string;
}

const OPTIONS = ["address", "token", "stateDir", "headers", "ca", "retryForMs"];

/** Opens a client for a Troupe server or a Ray cluster. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  const { retryForMs = 0 } = checkedOptions(options, OPTIONS);
  if (typeof retryForMs !== "number" || !(retryForMs >= 0)) refuse("retryForMs", "must be a number of milliseconds");
  const { stateDir = defaultStateDir(), ...rest } = options;
  const given = options.address ?? (options.stateDir ? undefined : process.env.TROUPE_ADDRESS || undefined);
  const local = findServer(stateDir);
  const named = given ?? local?.address;
  if (named === undefined) {
    const message = `No server is running for ${stateDir}. Start one with "troupe serve", or give an address.`;
    throw new TroupeError("SERVER_UNREACHABLE", message);
  }
  const address = parseAddress(named);
  // The local server's token goes to nobody else.
  const isKnown = address.replace("//localhost:", "//127.0.0.1:") === local?.address;
  const token =
    options.token === undefined ? (isKnown ? local.token : findToken()) : checkToken(options.token, "token");
  const http = new Http({ ...rest, address, token }, isKnown && !options.ca ? local.certificate : undefined);
  if (given === undefined) return new Client(address, new TroupeBackend(http, true));

  const { troupe } = await http.json<{ troupe?: { hostname: string } }>({ path: "/api/version", retryForMs: 0 });
  if (troupe) return new Client(address, new TroupeBackend(http, troupe.hostname === hostname()));
  const { RayBackend } = await import("./ray-backend.js");
  return new Client(address, new RayBackend(http));
}

function findToken(): string | undefined {
  const token = tokenFromEnvironment();
  const path = process.env.RAY_AUTH_TOKEN_PATH;
  if (token || !path) return token;
  try {
    return checkToken(readFileSync(path, "utf8"), "The token");
  } catch (cause) {
    throw new TroupeError("INVALID_INPUT", `RAY_AUTH_TOKEN_PATH is of no use: ${messageOf(cause)}`, { cause });
  }
}
