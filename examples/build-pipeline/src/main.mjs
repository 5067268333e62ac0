import { readFileSync } from "node:fs";
import { countWords } from "./count.mjs";

// The build writes VERSION beside this file.
if (process.argv.includes("--version")) process.stdout.write(readFileSync(new URL("VERSION", import.meta.url)));
else for (const [word, times] of countWords(readFileSync(0, "utf8"))) console.log(times, word);
