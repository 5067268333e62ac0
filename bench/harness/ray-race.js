// Runs inside test/engines/with-ray, and prints what Ray's client measured of each server.
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { withServer } from "./server.js";

const { command, rounds, scale } = JSON.parse(process.argv[2]);
const DRIVER = fileURLToPath(new URL("ray_driver.py", import.meta.url));

async function drive(env, count, samples) {
  const { stdout } = await execa("python", [DRIVER, command, String(count), String(samples)], { env });
  return JSON.parse(stdout);
}

const results = { Troupe: [], Ray: [] };
for (let round = 0; round < rounds; round++) {
  const ours = await withServer({}, ({ url, token }) =>
    drive({ RAY_ADDRESS: url, RAY_AUTH_MODE: "token", RAY_AUTH_TOKEN: token }, 1000 * scale, 100),
  );
  results.Troupe.push(ours);
  results.Ray.push(await drive({}, 8 * scale, 3));
}
console.log(JSON.stringify(results));
