import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { serve } from "troupe/server";
import { expect, onTestFinished, test } from "vitest";
import { button, litStates, openPage, textOf, textsOf } from "../support/page.js";
import { startJob, tempDir, untilFile } from "../support/runtime.js";
import { openServer } from "../support/server.js";

const jobView = (id) => `jobs/${encodeURIComponent(id)}`;
const rowIds = (page) => textsOf(page.locator("tbody .id"));

test("the printed link signs in and leaves no token behind; without it, the page asks for one", async () => {
  const { page, server } = await openPage();
  const policy = (await page.goto(server.url)).headers()["content-security-policy"];
  expect(policy).toContain("default-src 'none'");
  expect(policy).not.toMatch(/unsafe|\*/);
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await textOf(page.getByRole("alert")).toContain("That is not this server's token");

  await page.goto(server.signInUrl);
  await page.getByText("No jobs yet").waitFor();
  const kept = await page.evaluate(() =>
    JSON.stringify([location.href, document.cookie, localStorage, sessionStorage]),
  );
  expect(kept).not.toContain(server.token);
  await page.reload();
  await page.getByText("No jobs yet").waitFor();
  await page.goBack();
  expect(page.url()).not.toContain(server.token);
});

test("signing in to a second server on this host leaves the first signed in", async () => {
  const { page, server } = await openPage();
  const second = await openServer();
  for (const address of [server.signInUrl, second.server.signInUrl, server.url]) {
    await page.goto(address);
    await textOf(page.locator("h3, .sign-in h1")).toBe("No jobs yet");
  }
});

test("a job is submitted, watched, stopped, run again and deleted", async () => {
  const { page, runtime, visit } = await openPage();
  const gate = join(tempDir(), "gate");
  await runtime.pause();
  await visit();
  await button(page, "New job").click();
  const command = `echo "$WORD"; ${untilFile(gate)}; printf '10%%\\r\\033[32mgreen\\033[0m\\r\\n'; sleep 600`;
  await page.getByLabel("Shell command").fill(command);
  await page.getByLabel("Environment").fill("WORD=first=1");
  await page.getByLabel("Id", { exact: true }).fill("a/b");
  await button(page, "Submit").click();
  await textOf(page.getByRole("alert")).toContain("printable characters");
  expect(await page.locator('[aria-invalid="true"]').getAttribute("name")).toBe("id");
  await page.getByLabel("Id", { exact: true }).fill("watched");
  await button(page, "Submit").click();

  await litStates(page).toEqual(["PENDING.queued"]);
  await runtime.resume();
  await litStates(page).toEqual(["RUNNING.active"]);
  await textOf(page.locator(".log")).toBe("first=1\n");
  writeFileSync(gate, "");
  await textOf(page.locator(".log")).toBe("first=1\ngreen\n");
  expect(await page.locator(".log span").evaluate((span) => getComputedStyle(span).color)).toBe("rgb(95, 220, 159)");

  await button(page, "Stop").click();
  await litStates(page).toEqual(["STOPPED"]);
  const path = ["PENDING.queued", "PENDING.preparing", "RUNNING.active", "RUNNING.stopping", "STOPPED"];
  await textsOf(page.locator(".timeline code")).toEqual(path);
  const arrows = await page
    .locator(".arrow.taken")
    .evaluateAll((all) => all.map(({ dataset }) => [dataset.from, dataset.to]));
  expect(arrows).toEqual(path.slice(1).map((to, index) => [path[index], to]));

  await button(page, "Run again").click();
  await litStates(page).toEqual(["RUNNING.active"]);
  const again = await page.locator("h1").textContent();
  await page.goBack();
  await button(page, "Delete").click();
  await button(page, "Delete job").click();
  await rowIds(page).toEqual([again]);
  await page.goBack();
  await page.getByText("No such job").waitFor();
});

test("a supervisor is listed among the actors, and killing it shows as a typed failure", async () => {
  const { page, runtime, visit } = await openPage();
  await startJob(runtime, { id: "doomed", entrypoint: "echo ready; sleep 600" });
  await visit("actors");
  const row = page.getByRole("region", { name: "supervisors" }).locator("tbody tr");
  await textOf(row).toMatch(/^Healthydoomedsupervisor\d+(just now|\d+ s ago)0$/);
  await row.getByRole("link").click();
  await litStates(page).toEqual(["RUNNING.active"]);

  await runtime.actors.kill(await runtime.actors.get("doomed", { namespace: "supervisors" }));
  await textOf(page.getByRole("region", { name: "Failure" })).toMatch(/supervisor died.*JOB_SUPERVISOR_ACTOR_DIED/);
  await litStates(page).toEqual(["FAILED"]);
  expect((await page.locator(".timeline code").allTextContents()).slice(-3)).toEqual([
    "RUNNING.aborting",
    "RUNNING.finalizing",
    "FAILED",
  ]);
});

test("markup in a job's id, metadata, command and log stays text", async () => {
  const { page, runtime, visit } = await openPage();
  const id = `<img src=x onerror="document.title=1"> 100% &amp; é`;
  const markup = "<script>document.title=1</script><u>x</u>";
  const job = await startJob(runtime, {
    id,
    entrypoint: `printf '\\033[1m%s\\033[0m ready\\n' '${markup}'; sleep 600`,
    metadata: { [markup]: markup },
  });
  const injected = () => page.locator("main :is(img, script, u)").count();
  for (const view of ["inspect", "actors", "jobs"]) {
    await visit(view);
    await textOf(page.locator("main")).toContain(id);
    expect(await injected()).toBe(0);
  }
  await page.getByRole("link", { name: id }).click();
  await runtime.actors.kill(await runtime.actors.get(job.id, { namespace: "supervisors" }));
  await textOf(page.locator("h1")).toBe(id);
  await textOf(page.locator(".log")).toBe(`${markup} ready\n`);
  await textOf(page.locator(".failure pre")).toBe(`${markup} ready`);
  await textOf(page.getByRole("region", { name: "Metadata" })).toBe(`Metadata${markup}${markup}`);
  expect(await injected()).toBe(0);
  expect(await page.title()).toBe(`${id} · Troupe`);
});

test("environment values and function arguments never reach the page", async () => {
  const { page, runtime, visit } = await openPage();
  const secret = "marker-8c1f0e";
  const received = [];
  page.on("response", (response) => received.push(response.text().catch(() => "")));
  page.on("websocket", (socket) => socket.on("framereceived", ({ payload }) => received.push(payload)));
  const module = join(tempDir(), "work.mjs");
  writeFileSync(module, "export default () => { throw new Error('no luck'); }");
  const runtimeEnv = { envVars: { API_KEY: secret } };
  await startJob(runtime, { id: "command", entrypoint: "echo ready; sleep 600", runtimeEnv });

  await visit();
  await button(page, "New job").click();
  await button(page, "Function").click();
  await page.getByLabel("Module").fill(module);
  await page.getByLabel("Arguments").fill(JSON.stringify([secret]));
  await page.getByLabel("Environment").fill(secret);
  await button(page, "Submit").click();
  await textOf(page.getByRole("alert")).toBe("Line 1 of the environment must have the form NAME=value.");
  await page.getByLabel("Environment").fill(`API_KEY=${secret}`);
  await button(page, "Submit").click();
  await textOf(page.locator(".failure")).toMatch(/JOB_FUNCTION_ERROR.*no luck/s);
  received.push(await page.content());

  const views = { "jobs/command": "API_KEY", jobs: "work.mjs", actors: "command", inspect: "RUNNING.active" };
  for (const [view, sign] of Object.entries(views)) {
    await visit(view);
    await textOf(page.locator("main")).toContain(sign);
    received.push(await page.content());
  }
  const everything = (await Promise.all([...received])).join();
  expect(everything).toContain("@xstate.actor");
  expect(everything).not.toContain(secret);
});

test("the table is counted, paged, filtered and searched, by keyboard and on a narrow screen", async () => {
  const { page, runtime, visit } = await openPage({ viewport: { width: 360, height: 740 } });
  await runtime.run({ id: "broken", entrypoint: "exit 3" });
  await runtime.pause();
  await runtime.submitMany(Array.from({ length: 60 }, (_, index) => ({ id: `job-${index}`, entrypoint: "true" })));
  await visit();
  await textsOf(page.locator(".tile b")).toEqual(["61", "60", "0", "0", "1", "0"]);
  await textOf(page.getByRole("region", { name: "Queue" }).locator(".legend")).toBe("Pending 60Running 0");
  await rowIds(page).toHaveLength(50);
  await button(page, "Older").press("Enter");
  await rowIds(page).toEqual([...Array.from({ length: 10 }, (_, index) => `job-${9 - index}`), "broken"]);
  await button(page, /^Failed/).press("Enter");
  await rowIds(page).toEqual(["broken"]);

  await page.keyboard.press("/");
  await page.keyboard.type("job-42");
  await page.getByText("No job matches").waitFor();
  await button(page, /^All jobs/).press("Enter");
  await rowIds(page).toEqual(["job-42"]);
  const overflow = () => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  expect(await overflow()).toBe(0);
  await page.getByRole("link", { name: "job-42" }).press("Enter");
  await litStates(page).toEqual(["PENDING.queued"]);
  expect(await overflow()).toBe(0);

  await runtime.resume();
  await page.goBack();
  await textOf(page.locator("tbody .status")).toBe("Succeeded");
  expect(await page.getByRole("searchbox").inputValue()).toBe("job-42");
});

test("a long log is followed at its end, holds still when scrolled, and can be paged", async () => {
  const { page, runtime, visit } = await openPage();
  const feed = join(tempDir(), "feed");
  writeFileSync(feed, "");
  await runtime.submit({ id: "long", entrypoint: `seq 1 50000; tail -f ${feed}` });
  await visit(jobView("long"));
  const log = page.locator(".log");
  const ends = () => expect.poll(async () => /^(\S+).*?(\S+)\n$/s.exec(await log.textContent())?.slice(1));
  await ends().toEqual(["49001", "50000"]);

  const held = page.waitForResponse(/log-window\?from=/);
  await log.evaluate((screen) => screen.scrollBy(0, -500));
  await held;
  appendFileSync(feed, "more\n");
  await expect.poll(() => button(page, "Later").isEnabled()).toBe(true);
  await ends().toEqual(["49001", "50000"]);
  await button(page, "Earlier").click();
  await ends().toEqual(["48001", "49000"]);
  await button(page, "Start").click();
  await ends().toEqual(["1", "1000"]);
  await button(page, "Follow").click();
  await ends().toEqual(["49002", "more"]);

  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download").click()]);
  expect(await download.failure()).toBeNull();
  expect(download.suggestedFilename()).toBe("long.log");
});

test("a log shows what a terminal would, and a job that printed nothing says so", async () => {
  const { page, runtime, visit } = await openPage();
  const lines = [
    "\x1b]0;title\x07\x1b[1mbold\x1b(B\x1b[m plain\x07",
    "\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\",
    "\bwait |\b/\b-\bdone",
    "\x1b[?25l\x1b7hidden\x1b8\x1b[?25h",
  ];
  await runtime.run({ id: "fancy", entrypoint: ["printf", "%s\n", ...lines] });
  await runtime.run({ id: "quiet", entrypoint: "true" });
  await visit(jobView("fancy"));
  await textOf(page.locator(".log")).toBe("bold plain\nlink\nwait done\nhidden\n");
  await visit(jobView("quiet"));
  await textOf(page.locator(".log")).toBe("The job printed nothing.");
});

test("on a narrow screen, all that is known of an actor is in view", async () => {
  const { page, visit } = await openPage({ viewport: { width: 360, height: 740 } });
  await visit("actors");
  const areInView = (cells) => cells.map((cell) => cell.getBoundingClientRect().right <= innerWidth);
  await expect.poll(() => page.locator("td").evaluateAll(areInView)).toEqual(Array(6).fill(true));
});

test("the page says when the server has gone, and recovers by itself", async () => {
  const { page, runtime, server, visit } = await openPage();
  await runtime.run({ id: "before", entrypoint: "true" });
  await visit();
  await rowIds(page).toEqual(["before"]);
  await server.close();
  await textOf(page.getByRole("alert")).toContain("The server is not answering");
  await rowIds(page).toEqual(["before"]);

  await runtime.run({ id: "after", entrypoint: "true" });
  const next = await serve({ runtime, port: Number(new URL(server.url).port), token: server.token });
  onTestFinished(() => next.close());
  await rowIds(page).toEqual(["after", "before"]);
  await textOf(page.getByRole("status")).toBe("Live");
});
