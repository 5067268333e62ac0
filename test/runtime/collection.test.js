import { expect, test } from "vitest";
import { call } from "../support/functions.js";
import { ROOT, startHost } from "../support/host.js";
import { tempDir } from "../support/runtime.js";

test("a closed runtime is collected with its records, whatever it has run", async () => {
  const host = startHost(
    `async function use() {
      const runtime = await createRuntime({ stateDir: ${JSON.stringify(tempDir())}, inspect() {} });
      await runtime.run({ entrypoint: "true" });
      await runtime.run(${JSON.stringify(call("echo"))});
      await runtime.actors.spawn({ module: "${ROOT}bench/fixtures/echo.js", exportName: "Echo" });
      await runtime.pause();
      await runtime.submit({ entrypoint: "true" });
      const core = runtime[Object.getOwnPropertySymbols(Object.getPrototypeOf(runtime)).find((key) => key.description === "internals")];
      await runtime.close();
      return [runtime, core, core.storage.store].map((part) => new WeakRef(part));
    }
    const parts = await use();
    while (parts.some((part) => part.deref())) {
      await new Promise((resolve) => setTimeout(resolve, 20));
      gc();
    }
    say("collected");`,
    { nodeOptions: ["--expose-gc"] },
  );
  expect(await host.heard()).toBe("collected");
});
