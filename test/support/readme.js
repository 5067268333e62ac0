import { readFileSync } from "node:fs";
import { ROOT } from "./host.js";

/** The README's JavaScript, block by block. */
export const readmeExamples = () =>
  [...readFileSync(`${ROOT}README.md`, "utf8").matchAll(/^```js\n(.*?)^```$/gms)].map(([, code]) => code);
