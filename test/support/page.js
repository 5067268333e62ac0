import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { launchChromium } from "./chromium.js";
import { openServer } from "./server.js";

let browser;
beforeAll(async () => {
  browser = await launchChromium();
});
afterAll(() => browser?.close());

/**
 * A runtime, its server, and a browser that has not opened the page yet. The test fails if a page throws, breaks its
 * security policy, or asks anything of a host other than this machine and the `mocked` ones.
 */
export async function openPage({ mocked = {}, ...contextOptions } = {}) {
  const { runtime, server } = await openServer();
  const context = await browser.newContext(contextOptions);
  context.setDefaultTimeout(60_000);
  const faults = [];
  const foreignRequests = [];
  const isForeign = (url) => new URL(url).hostname !== "127.0.0.1";
  await context.route(isForeign, (route) => {
    const url = route.request().url();
    foreignRequests.push(url);
    return url in mocked ? route.fulfill({ contentType: "text/html", body: mocked[url] }) : route.abort();
  });
  context.on("weberror", (error) => faults.push(error.error().message));
  context.on("console", (message) => /Content Security|Trusted/i.test(message.text()) && faults.push(message.text()));
  const page = await context.newPage();
  page.on("websocket", (socket) => isForeign(socket.url()) && foreignRequests.push(socket.url()));
  onTestFinished(async () => {
    await context.close();
    expect([...faults, ...foreignRequests.filter((url) => !(url in mocked))]).toEqual([]);
  });

  const visit = (view = "jobs") => page.goto(`${server.url}/#/${view}?token=${encodeURIComponent(server.token)}`);
  return { runtime, server, context, page, visit, foreignRequests };
}

export const textOf = (locator) => expect.poll(() => locator.textContent());
export const textsOf = (locator) => expect.poll(() => locator.allTextContents());
export const button = (page, name) => page.getByRole("button", { name, exact: typeof name === "string" });

/** The innermost states that the chart shows as active. */
export const litStates = (page) =>
  expect.poll(() =>
    page
      .locator('.state:not(.parent)[data-mark="active"]')
      .evaluateAll((states) => states.map((state) => state.dataset.path)),
  );
