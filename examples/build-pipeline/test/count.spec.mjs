import assert from "node:assert/strict";
import { test } from "node:test";
import { countWords } from "../src/count.mjs";

test("counts words whatever their case", () => {
  assert.deepEqual(countWords("Café, café; tea."), [
    ["café", 2],
    ["tea", 1],
  ]);
});

test("finds no words in an empty text", () => {
  assert.deepEqual(countWords(""), []);
});
