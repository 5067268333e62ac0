import * as v from "valibot";
import { dictionary, fields, wholeNumber } from "../../actors/basics/validation.js";

const COUNT_RULE = "must be 0, or a number from 0.0001 to 1e11";
const isCount = (value: unknown): boolean =>
  typeof value === "number" && (value === 0 || (value >= 0.0001 && value <= 1e11));
const count = v.pipe(v.number(COUNT_RULE), v.check<number, string>(isCount, COUNT_RULE));

export const resourcesSchema = fields({
  cpus: v.optional(count),
  gpus: v.optional(
    v.pipe(
      count,
      v.check((gpus) => gpus <= 1 || Number.isInteger(gpus), "must be a whole number when it is above 1"),
    ),
  ),
  memoryBytes: v.optional(wholeNumber(0)),
  diskBytes: v.optional(wholeNumber(0)),
  custom: v.optional(
    dictionary<number>((name, amount) => {
      if (name === "CPU" || name === "GPU") return `is not a custom resource; use ${name.toLowerCase()}s`;
      return isCount(amount) ? undefined : COUNT_RULE;
    }),
  ),
});
