import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { connect, findServer } from "troupe/client";
import { expect, test } from "vitest";
import { newUser } from "../cli/support.js";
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
  await expect(connect({ address, token })).rejects.toThrow(/self.signed certificate.*NODE_EXTRA_CA_CERTS/);

  const job = await (await openClient({ address, token, ca: cert })).submit({ entrypoint: "echo private" });
  await job.result();
  expect(await job.logs()).toBe("private\n");
});

test("the command line reaches its own server, whose certificate is an authority's and for another name", async () => {
  const { home: cwd, serve, troupe } = newUser();
  const newKey = ["-newkey", "ed25519", "-nodes", "-keyout"];
  await execa({ cwd })`openssl req -x509 ${newKey} ca.key -out ca -subj /CN=authority`;
  await execa({ cwd })`openssl req ${newKey} key -out request -subj /CN=jobs.example`;
  await execa({ cwd })`openssl x509 -req -in request -CA ca -CAkey ca.key -CAcreateserial -out cert`;
  await serve(["--tls-cert", "cert", "--tls-key", "key"]);
  expect(await troupe("submit --follow -- echo private")).toMatchObject({ stdout: "private\n", exitCode: 0 });
});

test("a local client accepts no other certificate than its server's", async () => {
  const [cwd, stateDir] = [tempDir(), tempDir()];
  for (const name of ["ours", "other"]) {
    await execa({ cwd })`openssl req -x509 -newkey ed25519 -nodes -keyout ${name}.key -out ${name} -subj /CN=test`;
  }
  const read = (name) => readFileSync(join(cwd, name), "utf8");
  await openServer({ stateDir }, { tls: { cert: read("other"), key: read("other.key") } });
  writeFileSync(join(stateDir, "server.json"), JSON.stringify({ ...findServer(stateDir), certificate: read("ours") }));
  await expect((await openClient({ stateDir })).stats()).rejects.toThrow(/certificate/);
});
