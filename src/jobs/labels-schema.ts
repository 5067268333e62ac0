import { LABEL_KEY, LABEL_VALUE } from "../scheduler/labels.js";
import { dictionary } from "./validation.js";

export const labelsSchema = dictionary<string>((key, value) =>
  LABEL_KEY.test(key) && typeof value === "string" && LABEL_VALUE.test(value)
    ? undefined
    : "must have a key and a value of up to 63 letters, digits and _ . -",
);
