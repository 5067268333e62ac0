import { execFileSync } from "node:child_process";

// Threads and processes start from dist/, so every run tests a fresh build.
export default function build() {
  execFileSync(process.execPath, ["esbuild.config.js"], { stdio: "inherit" });
}
