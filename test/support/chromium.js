import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

/** The Chromium on the PATH, or the one that CHROMIUM names. It can look up no host, so it reaches only this machine. */
export function launchChromium() {
  return chromium.launch({
    executablePath:
      process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
}
