import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { connect } from "troupe/client";
import { expect, test } from "vitest";
import { tempDir } from "../support/runtime.js";
import { openClient, openServer } from "../support/server.js";

test("serves HTTPS, to a client that trusts the certificate", async () => {
  const cwd = tempDir();
  await execa({
    cwd,
  })`openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1`;
  const [cert, key] = ["cert", "key"].map((name) => readFileSync(join(cwd, name)));
  const { url: address, token } = (await openServer({}, { tls: { cert, key } })).server;
  expect(address).toMatch(/^https:/);
  await expect(connect({ address, token })).rejects.toThrow(/self.signed certificate/);

  const job = await (await openClient({ address, token, ca: cert })).submit({ entrypoint: "echo private" });
  await job.result();
  expect(await job.logs()).toBe("private\n");
});
