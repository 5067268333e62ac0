import { expect, test } from "vitest";
import { DOOR } from "../support/actors.js";
import { button, litStates, openPage, textOf } from "../support/page.js";
import { startJob } from "../support/runtime.js";

const STATELY = "https://stately.ai/inspect";

// Speaks as the browser receiver of @statelyai/inspect does. The real page is never contacted.
const STAND_IN = `<link rel="icon" href="data:,"><script>
  received = [];
  addEventListener("message", ({ data }) => typeof data._version === "string" && received.push(data));
  opener.postMessage({ type: "@statelyai.connected" }, "*");
</script>`;

test("a user's machine is drawn from its definition, and follows its state", async () => {
  const { page, runtime, visit } = await openPage();
  const door = await runtime.actors.spawn({ ...DOOR, name: "front-door" });
  await visit("inspect");
  await button(page, /front-door/).click();
  await litStates(page).toEqual(["closed"]);
  await door.send({ type: "open" });
  await litStates(page).toEqual(["open"]);
  await textOf(page.locator(".arrow.taken text")).toBe("open");
  await runtime.actors.kill(door);
  await textOf(page.locator(".badge")).toBe("Stopped");
});

test("Stately's inspector is fed only after the click, and until told to stop", async () => {
  const { page, runtime, visit, foreignRequests } = await openPage({ mocked: { [STATELY]: STAND_IN } });
  const job = await startJob(runtime, { id: "early", entrypoint: "echo ready; sleep 600" });
  await visit("inspect");
  await button(page, /early/).click();
  await litStates(page).toEqual(["RUNNING.active"]);
  await textOf(page.locator(".heading")).toContain("data leaves this machine");
  expect(foreignRequests).toEqual([]);

  const [stately, feed] = await Promise.all([
    page.waitForEvent("popup"),
    page.waitForEvent("websocket"),
    button(page, "Open in Stately").click(),
  ]);
  const received = () => expect.poll(() => stately.evaluate(() => window.received));
  const announcement = {
    type: "@xstate.actor",
    name: expect.stringContaining("early"),
    definition: expect.any(String),
  };
  await received().toContainEqual(expect.objectContaining(announcement));
  await job.stop();
  await received().toContainEqual(expect.objectContaining({ snapshot: expect.objectContaining({ value: "STOPPED" }) }));
  expect(foreignRequests).toEqual([STATELY]);

  await Promise.all([feed.waitForEvent("close"), button(page, "Stop sending to Stately").click()]);
});
