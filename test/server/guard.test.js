import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { findServer } from "troupe/client";
import { serve } from "troupe/server";
import { afterEach, expect, test, vi } from "vitest";
import { processesMarked } from "../support/processes.js";
import { openRuntime, tempDir } from "../support/runtime.js";
import { listenTo, openServer, send } from "../support/server.js";

afterEach(() => vi.unstubAllEnvs());

const TAIL = "/api/jobs/known/logs/tail";

test("every route and websocket refuses no token, a wrong one, a foreign Host and a foreign Origin", async () => {
  const { runtime, server, auth, call } = await openServer();
  await runtime.run({ id: "known", entrypoint: "echo private" });
  const { paths } = (await call("GET", "/v1/openapi.json")).body;
  const routes = Object.entries(paths).flatMap(([path, operations]) =>
    Object.entries(operations).map(([method, { security }]) => ({
      method: method.toUpperCase(),
      path: path.replace("{id}", "known").replace("{name}", "a.zip"),
      isOpen: security?.length === 0,
    })),
  );
  expect(routes.length).toBeGreaterThan(25);
  expect(routes.filter(({ isOpen }) => isOpen).map(({ path }) => path)).toEqual(["/healthz"]);

  const strangers = [
    [{}, 401],
    [{ authorization: "Bearer wrong" }, 403],
    [{ authorization: `bearer ${server.token}` }, 403],
    [{ authorization: "Bearer wrong", cookie: `ray-authentication-token=${server.token}` }, 403],
    [{ ...auth, host: "rebound.example" }, 403],
    [{ ...auth, host: "127.0.0.1.rebound.example:8265" }, 403],
    [{ ...auth, origin: "http://other.example" }, 403],
    [{ ...auth, origin: "http://127.0.0.1:1" }, 403],
    [{ ...auth, origin: "null" }, 403],
    [{ ...auth, "sec-fetch-site": "same-site" }, 403],
  ];
  for (const [headers, status] of strangers) {
    for (const { method, path } of routes.filter(({ isOpen }) => !isOpen)) {
      const body = method === "POST" ? { entrypoint: "true" } : undefined;
      expect((await send(server.url + path, { method, headers, body })).status, `${method} ${path}`).toBe(status);
    }
    expect(await listenTo(server.url + TAIL, headers).ended).toEqual({ status });
  }
  expect((await runtime.list()).jobs.map(({ id }) => id)).toEqual(["known"]);
  expect((await runtime.stats()).paused).toBe(false);
});

test("takes the token from either header or the cookie, and lets in fetch and its own page", async () => {
  const { server, auth, call } = await openServer();
  const [cookie] = (await call("POST", "/api/authenticate")).headers["set-cookie"];
  expect(cookie).toBe(`ray-authentication-token=${server.token}; Max-Age=2592000; Path=/; HttpOnly; SameSite=Strict`);
  for (const headers of [
    { "x-ray-authorization": auth.authorization },
    { cookie: `other=1; ${cookie.split(";")[0]}`, origin: server.url, "sec-fetch-site": "same-origin" },
    { ...auth, host: "localhost:9000" },
    { ...auth, host: "[::1]:9000" },
  ]) {
    expect((await send(`${server.url}/v1/stats`, { headers })).status).toBe(200);
  }
  const body = JSON.stringify({ entrypoint: "true" });
  expect((await fetch(`${server.url}/api/jobs/`, { method: "POST", headers: auth, body })).status).toBe(200);
});

test("the health checks and the authentication mode are open, though not to a foreign Host", async () => {
  const { server } = await openServer();
  expect((await send(`${server.url}/healthz`)).body).toEqual({ status: "ok" });
  expect((await send(`${server.url}/api/gcs_healthz`)).body).toBe("success");
  for (const path of ["/healthz", "/api/gcs_healthz"]) {
    expect((await fetch(server.url + path, { method: "HEAD" })).status).toBe(200);
  }
  expect((await send(`${server.url}/api/authentication_mode`)).body).toEqual({ authentication_mode: "token" });
  expect((await send(`${server.url}/healthz`, { headers: { host: "rebound.example" } })).status).toBe(403);
});

test("allowedHosts admits a proxy's name, whether or not the proxy passes it on as the Host", async () => {
  const { call } = await openServer({}, { allowedHosts: ["Jobs.example"] });
  const statusWith = async (headers) => (await call("GET", "/v1/stats", undefined, headers)).status;
  expect(await statusWith({ host: "jobs.example", origin: "https://jobs.example" })).toBe(200);
  expect(await statusWith({ origin: "https://jobs.example" })).toBe(200);
  expect(await statusWith({ host: "jobs.example", origin: "https://jobs.example:444" })).toBe(403);
  expect(await statusWith({ host: "other.example" })).toBe(403);
});

test("a generated token is private and outlasts the server, which local clients can find only while it is up", async () => {
  const stateDir = tempDir();
  const { runtime, server } = await openServer({ stateDir });
  expect(server.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  expect(readFileSync(server.tokenPath, "utf8").trim()).toBe(server.token);
  for (const file of ["token", "server.json"]) expect(statSync(join(stateDir, file)).mode & 0o777).toBe(0o600);
  expect(findServer(stateDir)).toMatchObject({ address: server.url, token: server.token, pid: process.pid });
  await server.close();
  expect(findServer(stateDir)).toBeUndefined();

  writeFileSync(server.tokenPath, `\uFEFF${server.token}\r\n`);
  const second = await serve({ runtime, port: 0 });
  await second.close();
  expect(second.token).toBe(server.token);
});

test.each(["TROUPE_TOKEN", "RAY_AUTH_TOKEN", "APP_SECRET"])(
  "no job inherits a token that came from %s",
  async (name) => {
    const token = `secret-${crypto.randomUUID()}`;
    const stateDir = tempDir();
    vi.stubEnv(name, token);
    const { server, call, client } = await openServer({ stateDir }, name === "APP_SECRET" ? { token } : {});
    vi.stubEnv("RAY_JOB_HEADERS", JSON.stringify({ Authorization: `Bearer ${token}` }));
    expect([server.token, existsSync(join(stateDir, "token"))]).toEqual([token, false]);

    const jobs = await client();
    const module = join(tempDir(), "env.mjs");
    writeFileSync(module, "export default () => JSON.stringify(process.env);");
    await call("POST", "/api/jobs/", {
      entrypoint: "env",
      submission_id: "ray",
      runtime_env: { env_vars: { COPY: `$${name}` } },
    });
    const seen = [await (await jobs.submit({ module })).result()];
    for (const job of [await jobs.submit({ entrypoint: "env" }), await jobs.getJob("ray")]) {
      await job.result();
      seen.push(await job.logs());
    }
    for (const environment of seen) {
      expect(environment).toContain("PATH");
      expect(environment).not.toContain(token);
    }
    // The launcher began before anyone could know that a variable of another name would be the token.
    const holders = processesMarked(token).filter(
      ({ command }) => name !== "APP_SECRET" || !command.includes("launcher.js"),
    );
    expect(holders).toEqual([]);
  },
);

test("refuses bad options by name, and a port that is taken", async () => {
  const runtime = await openRuntime();
  const refusalOf = (options) => serve({ runtime, port: 0, ...options }).catch(({ code, field }) => [code, field]);
  expect(await refusalOf({ token: "" })).toEqual(["INVALID_INPUT", "token"]);
  expect(await refusalOf({ host: "http://localhost" })).toEqual(["INVALID_INPUT", "host"]);
  expect(await refusalOf({ tls: { cert: "cert.pem", key: "key.pem" } })).toEqual(["INVALID_INPUT", "tls.cert"]);
  expect(await refusalOf({ tls: { cert: "-----BEGIN", key: "-----BEGIN" } })).toEqual(["INVALID_INPUT", "tls"]);
  expect(await refusalOf({ runtime: {} })).toEqual(["INVALID_INPUT", "runtime"]);
  const { server } = await openServer();
  expect(await refusalOf({ port: Number(new URL(server.url).port) })).toEqual(["LISTEN_FAILED", undefined]);
});
