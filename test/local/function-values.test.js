import { createSecretKey } from "node:crypto";
import { createRuntime } from "troupe";
import { afterAll, beforeAll, expect, test } from "vitest";
import { call, resultOf } from "../support/functions.js";
import { project } from "../support/runtime.js";

let runtime;
beforeAll(async () => {
  runtime = await createRuntime();
});
afterAll(() => runtime.close());

class Account {
  #balance = 5;
  name = "a";
  get balance() {
    return this.#balance;
  }
}

test.each([
  ["URL", new URL("file:///data/in.csv")],
  ["URLSearchParams", new URLSearchParams("a=1")],
  ["Headers", new Headers({ a: "1" })],
  ["Blob", new Blob(["a"])],
  ["AbortSignal", AbortSignal.abort()],
  ["SecretKeyObject", createSecretKey("a")],
  ["Account", new Account()],
])("a %s, which would arrive emptied, is refused at any depth", async (name, value) => {
  for (const argument of [value, { list: [new Map([[1, new Set([value])]])] }]) {
    await expect(runtime.submit(call("echo", argument))).rejects.toMatchObject({
      code: "INVALID_INPUT",
      message: expect.stringContaining(name),
    });
  }
});

test("such a result fails its job, and an instance whose state is in plain sight arrives as a plain object", async () => {
  const { path } = project({ "f.mjs": `export default () => ({ at: new URL("file:///a") });` });
  expect((await runtime.run({ module: path("f.mjs") })).message).toContain(
    "returned a value that holds an instance of URL",
  );
  class Point {
    x = 1;
  }
  expect(await resultOf(runtime, call("echo", new Point()))).toStrictEqual({ x: 1 });
});

test("errors inside a value arrive whole", async () => {
  const inner = Object.assign(new RangeError("inner"), { code: "E_INNER", retry() {} });
  const outer = Object.assign(
    new AggregateError([inner, new DOMException("late", "TimeoutError")], "outer", { cause: inner }),
    { name: "Batch", status: 502 },
  );
  const [{ reason }] = await resultOf(runtime, call("echo", [{ reason: outer }]));
  expect(reason).toBeInstanceOf(Error);
  expect([reason.name, reason.message, reason.status, reason.stack]).toEqual(["Batch", "outer", 502, outer.stack]);
  expect(reason.errors[0]).toBe(reason.cause);
  expect([reason.cause.name, reason.cause.code]).toEqual(["RangeError", "E_INNER"]);
  expect([reason.errors[1] instanceof Error, reason.errors[1].name, reason.errors[1].message]).toEqual([
    true,
    "TimeoutError",
    "late",
  ]);
});

test("so do the errors inside a thrown error, however many and wherever they are", async () => {
  const { path } = project({
    "f.mjs": `const failed = (n) => Object.assign(new Error("part " + n), { code: "E" + n });
    export default () => {
      const error = Object.assign(new AggregateError(Array.from({ length: 40 }, (_, n) => failed(n))), { details: { first: failed(99) } });
      throw Object.assign(error, { self: error });
    };`,
  });
  const { cause } = await resultOf(runtime, { module: path("f.mjs") }).catch((error) => error);
  expect(cause.errors.map(({ code, message }) => `${code} ${message}`)).toEqual(
    Array.from({ length: 40 }, (_, n) => `E${n} part ${n}`),
  );
  expect(cause.details.first.code).toBe("E99");
});

test("the data in an error's field stays, although something beside it cannot be copied", async () => {
  const failed = Object.assign(new Error("404"), {
    response: { data: { id: 7 }, config: { transform() {} }, url: new URL("file:///a") },
  });
  const { response } = await resultOf(runtime, call("echo", failed));
  expect(response).toEqual({ data: { id: 7 }, config: { transform: "[Function: transform]" }, url: "file:///a" });
});
