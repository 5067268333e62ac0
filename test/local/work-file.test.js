import { closeSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { records, WorkFile } from "../../src/local/keeper/work-file.ts";
import { tempDir } from "../support/runtime.js";

const small = fc.nat(12);
const step = fc.record({
  kind: fc.constantFrom("order", "order", "claim", "claim", "takeBack", "bar", "read", "join"),
  number: small,
  isTorn: fc.nat(5).map((n) => n === 0),
});

test("all readers agree on who has each order, whenever they read or join, and a torn record counts for nobody", () => {
  const folder = tempDir();
  let files = 0;
  const property = fc.property(fc.array(step, { maxLength: 60, size: "max" }), (steps) => {
    const fd = openSync(join(folder, String(files++)), "a+");
    const readers = [];
    const addReader = (point) => {
      const seen = [];
      const file = new WorkFile(fd, {
        claimed: ({ index, json }, workerId) => seen.push([index, JSON.parse(json), workerId]),
      });
      if (point) file.join(point);
      readers.push({ file, seen, skipped: claimed.length });
    };
    const [waiting, claimed, barred] = [[], [], new Set()];
    let orders = 0;
    addReader();
    for (const { kind, number, isTorn } of steps) {
      const [{ file }] = readers;
      const write = (record) =>
        writeSync(fd, isTorn ? record.slice(0, -1 - (number % (record.length - 1))) : record) && !isTorn;
      if (kind === "order" && write(records.order(orders, "token", JSON.stringify(`é\t\n${orders}`))))
        waiting.push(orders++);
      if (kind === "bar" && write(records.bar(number % 4))) barred.add(number % 4);
      if (kind === "takeBack" && write(records.takeBack(number)) && waiting.includes(number))
        waiting.splice(waiting.indexOf(number), 1);
      if (
        kind === "claim" &&
        write(records.claim(number % 4, 1, number)) &&
        waiting[0] <= number &&
        !barred.has(number % 4)
      )
        claimed.push([waiting[0], `é\t\n${waiting.shift()}`, number % 4]);
      if (kind === "read") readers[number % readers.length].file.read();
      if (kind === "join") file.read();
      if (kind === "join" && file.next)
        addReader({ from: 0, settledAt: file.offset, firstWaiting: file.next.index, barred: file.barred });
    }
    for (const { file, seen, skipped } of readers) {
      file.read();
      expect([seen, file.next?.index]).toEqual([claimed.slice(skipped), waiting[0]]);
    }
    closeSync(fd);
  });
  fc.assert(property, { seed: 13, numRuns: 300 });
});
