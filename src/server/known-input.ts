import type { FastifyRequest } from "fastify";
import type { TroupeError } from "../../actors/basics/errors.js";
import { invalidInput } from "../../actors/basics/validation.js";

declare module "fastify" {
  interface FastifyContextConfig {
    /** For a file of the page, to whose address a browser or a link may add anything. */
    ignoresQuery?: boolean;
  }
}

/**
 * Refuses a query or a body that a route would not look at. A caller who believes that it narrows a request down must
 * not have it carried out in full. A route that takes one checks its values, and its body's keys, itself.
 */
export function refusalOfUnknownInput({ is404, routeOptions, query, body }: FastifyRequest): TroupeError | undefined {
  if (is404) return undefined;
  const { url = "", config } = routeOptions;
  const { doc, ignoresQuery } = config;
  const known = new Set([...Object.keys(doc?.query?.entries ?? {}), ...(url.includes("/:id") ? ["submittedAt"] : [])]);
  // As in `metadata.KEY` and `metadata[KEY]`.
  const isKnown = (name: string): boolean => known.has(doc?.query ? name.replace(/[.[].*/s, "") : name);
  const unknown = ignoresQuery ? undefined : Object.keys(query as object).find((name) => !isKnown(name));
  if (unknown !== undefined) {
    const remedy = known.size > 0 ? `The known ones are ${[...known].join(", ")}` : "This route takes no query";
    return invalidInput(
      unknown,
      `is not a known field. ${remedy}${doc?.body ? ". Put options in the body, as JSON" : ""}`,
    );
  }
  if (doc?.body || body === undefined || JSON.stringify(body) === "{}") return undefined;
  return invalidInput("The body", `must be empty${doc?.bodyAdvice ?? ", since this route takes none"}`);
}
