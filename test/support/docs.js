import { readFileSync } from "node:fs";
import { ROOT } from "./host.js";

/** The blocks of JavaScript on a page that are whole programs and say what they print. */
export const examplesIn = (page) =>
  [...readFileSync(`${ROOT}${page}`, "utf8").matchAll(/^```js\n(.*?)^```$/gms)]
    .map(([, code]) => code)
    .filter((code) => code.includes("await createRuntime(") && promisedOutputOf(code).length > 0);

export const promisedOutputOf = (code) =>
  [...code.matchAll(/console\.log\(.*\); \/\/ (.*)/g)].map(([, output]) => output);
