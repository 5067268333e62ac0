import { readFileSync } from "node:fs";
import { countWords } from "./count.js";

// The bundler fills in VERSION.
if (process.argv.includes("--version")) console.log(VERSION);
else for (const [word, times] of countWords(readFileSync(0, "utf8"))) console.log(times, word);
