import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import { hostname } from "node:os";
import { parse as parseCookies } from "cookie";
import type { FastifyRequest } from "fastify";
import { TroupeError } from "../../actors/basics/errors.js";

export const TOKEN_COOKIE = "ray-authentication-token";

/** Servers on one host share their cookies, so each also sets one that is named for its port. */
export const portCookieFor = ({ host = "" }: IncomingHttpHeaders): string =>
  `troupe-token-${/:(\d+)$/.exec(host)?.[1] ?? ""}`;

declare module "fastify" {
  interface FastifyContextConfig {
    /** The route needs no token, since it reveals and changes nothing. */
    isOpen?: boolean;
  }
}

export function isLoopback(name: string): boolean {
  return name === "localhost" || name === "::1" || (isIP(name) === 4 && name.startsWith("127."));
}

const digestOf = (text: string): Buffer => createHash("sha256").update(text).digest();
const forbidden = (message: string): TroupeError => new TroupeError("FORBIDDEN", message);

/** Decides who is let in. Every request passes it, websocket handshakes included, before its body is read. */
export class Guard {
  readonly #digest: Buffer;
  readonly #allowedHosts: ReadonlySet<string>;
  /** Names of this machine, if it serves others. */
  readonly #ownNames: ReadonlySet<string> | undefined;

  constructor(token: string, host: string, allowedHosts: readonly string[]) {
    const lowered = (names: readonly string[]) => new Set(names.map((name) => name.toLowerCase()));
    this.#digest = digestOf(token);
    this.#allowedHosts = lowered(allowedHosts);
    this.#ownNames = isLoopback(host) ? undefined : lowered([host, hostname()]);
  }

  /** Why the request is refused, if it is. */
  refusalOf({ headers, routeOptions }: FastifyRequest): TroupeError | undefined {
    if (!this.#isOurHost(headers.host ?? "")) {
      return forbidden("The Host header is not a name of this server. To serve that name, add it to allowedHosts.");
    }
    const { isOpen } = routeOptions.config;
    // A link on another site may lead to the page, which holds no data.
    const isFollowedLink = isOpen && headers["sec-fetch-mode"] === "navigate";
    if (!isFollowedLink && this.#isFromForeignPage(headers)) return forbidden("Other sites' pages are refused.");
    if (isOpen) return undefined;

    const offered = tokenIn(headers);
    if (offered === undefined) {
      const message = "This server needs its token. Set TROUPE_TOKEN, or RAY_AUTH_MODE=token and RAY_AUTH_TOKEN.";
      return new TroupeError("UNAUTHORIZED", `${message} Over HTTP, send "Authorization: Bearer TOKEN".`);
    }
    return timingSafeEqual(digestOf(offered), this.#digest) ? undefined : forbidden("That is not this server's token.");
  }

  /** A page whose DNS name has been pointed at us sends that name. The port may be a tunnel's, so it is not checked. */
  #isOurHost(host: string): boolean {
    const name = nameIn(host);
    if (isLoopback(name) || this.#allowedHosts.has(name)) return true;
    return this.#ownNames !== undefined && (isIP(name) !== 0 || this.#ownNames.has(name));
  }

  /** Not by Sec-Fetch-Mode or User-Agent, as Ray does: Node's fetch sends the one, and pages can forge the other. */
  #isFromForeignPage({ origin, host, "sec-fetch-site": site }: IncomingHttpHeaders): boolean {
    if (site === "cross-site" || site === "same-site") return true;
    if (origin === undefined) return false;
    const originHost = origin.replace(/^https?:\/\//, "").toLowerCase();
    if (originHost === host?.toLowerCase()) return false;
    // A proxy may pass on our own address as the Host, and a public name as the Origin.
    return !(isLoopback(nameIn(host ?? "")) && this.#allowedHosts.has(nameIn(originHost)));
  }
}

function nameIn(host: string): string {
  return host
    .toLowerCase()
    .replace(/:\d+$/, "")
    .replace(/^\[(.*)\]$/, "$1");
}

/** The first credential that is present decides. */
function tokenIn(headers: IncomingHttpHeaders): string | undefined {
  const header = headers.authorization ?? headers["x-ray-authorization"];
  if (header !== undefined) return /^Bearer +(\S+)$/.exec(String(header))?.[1] ?? "";
  const cookies = parseCookies(headers.cookie ?? "");
  return cookies[portCookieFor(headers)] ?? cookies[TOKEN_COOKIE];
}
