import type { ConversionConfig } from "@valibot/to-json-schema";
import type { FastifyInstance, RouteOptions } from "fastify";
import * as v from "valibot";
import { API_VERSION } from "../protocol/api.js";
import { described, type RouteDoc } from "./route-docs.js";

const ERROR_SCHEMA = {
  type: "object",
  required: ["code", "message"],
  properties: { code: { type: "string" }, message: { type: "string" }, field: { type: "string" } },
};

/** Describes the routes that are added after this. */
export function addOpenApiRoute(app: FastifyInstance): void {
  const routes: RouteOptions[] = [];
  app.addHook("onRoute", (route) => void routes.push({ ...route }));
  let description: Promise<object> | undefined;
  app.get("/v1/openapi.json", described("Get this description"), () => (description ??= describeApi(routes)));
}

async function describeApi(routes: readonly RouteOptions[]): Promise<object> {
  const { toJsonSchema } = await import("@valibot/to-json-schema");
  const convert = (schema: v.GenericSchema): object => {
    const { $schema: _, ...converted } = toJsonSchema(schema, config);
    return converted;
  };
  const config: ConversionConfig = {
    target: "draft-2020-12",
    typeMode: "input",
    // Checks that are code have no JSON Schema. The server still makes them.
    errorMode: "ignore",
    overrideSchema: ({ valibotSchema }) => {
      if (!v.isOfType("lazy", valibotSchema)) return undefined;
      // Each of ours picks a schema by the kind of its input.
      const choices = new Set([[], {}].map((valibotSchema as v.LazySchema<v.GenericSchema>).getter));
      return { anyOf: [...choices].map(convert) };
    },
  };

  const paths: Record<string, Record<string, object>> = {};
  for (const { url, method, config: { doc, isOpen } = {} } of routes) {
    if (!doc) continue;
    const path = url.replace(/:(\w+)/g, "{$1}");
    const operation = { ...describeOperation(url, doc, convert), ...(isOpen && { security: [] }) };
    paths[path] = { ...paths[path], [String(method).toLowerCase()]: operation };
  }
  return {
    openapi: "3.1.0",
    info: { title: "Troupe", version: String(API_VERSION) },
    security: [{ token: [] }],
    paths,
    components: { securitySchemes: { token: { type: "http", scheme: "bearer" } }, schemas: { Error: ERROR_SCHEMA } },
  };
}

function describeOperation(url: string, doc: RouteDoc, convert: (schema: v.GenericSchema) => object): object {
  const { summary, query, body, reply, replyType = "application/json" } = doc;
  const isRay = url.startsWith("/api/");
  const inPath = Array.from(url.matchAll(/:(\w+)/g), ([, name]) => ({
    name,
    in: "path",
    required: true,
    schema: { type: "string" },
  }));
  const inQuery = Object.entries(query?.entries ?? {}).map(([name, entry]) => {
    const schema = convert(entry);
    return { name, in: "query", schema, ...("type" in schema && schema.type === "object" && { style: "deepObject" }) };
  });
  const error = isRay
    ? { "text/plain": {} }
    : { "application/json": { schema: { $ref: "#/components/schemas/Error" } } };
  return {
    summary,
    tags: [isRay ? "Ray" : "Troupe"],
    parameters: [...inPath, ...inQuery],
    requestBody: body && { content: { "application/json": { schema: convert(body) } } },
    responses: {
      200: { description: "Done", content: { [replyType]: { schema: reply && convert(reply) } } },
      default: { description: "Refused or failed", content: error },
    },
  };
}
