import type * as v from "valibot";

/** What the OpenAPI description says of a route. `query` and `body` are the schemas that validate its input. */
export interface RouteDoc {
  summary: string;
  query?: { entries: v.ObjectEntries };
  body?: v.GenericSchema;
  /** For a route with no `body`, completes "The body must be empty". */
  bodyAdvice?: string;
  reply?: v.GenericSchema;
  /** The reply's media type. Default: JSON. */
  replyType?: string;
}

declare module "fastify" {
  interface FastifyContextConfig {
    doc?: RouteDoc;
  }
}

export function described(summary: string, details?: Omit<RouteDoc, "summary">) {
  return { config: { doc: { summary, ...details } } };
}
