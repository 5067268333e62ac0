import { existsSync, readFileSync } from "node:fs";

export const fixture = (name) => new URL(`../fixtures/actors/${name}`, import.meta.url);

export const COUNTER = { module: fixture("classes.js"), exportName: "Counter" };
export const DIARIST = { module: fixture("classes.js"), exportName: "Diarist" };
export const DOOR = { module: fixture("machines.js"), exportName: "door" };
export const HOUSE = { module: fixture("machines.js"), exportName: "house" };

export const linesOf = (path) => (existsSync(path) ? readFileSync(path, "utf8").trim().split("\n") : []);

/** Resolves to what the promise rejects with, so that a rejection may come before the test looks at it. */
export const errorOf = (promise) =>
  promise.then(
    (value) => new Error(`It resolved, to ${value}.`),
    (error) => error,
  );
