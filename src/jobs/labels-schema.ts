import { dictionary } from "../../actors/basics/validation.js";
import { LABEL_KEY, LABEL_VALUE } from "./labels.js";

export const labelsSchema = dictionary<string>((key, value) =>
  LABEL_KEY.test(key) && typeof value === "string" && LABEL_VALUE.test(value)
    ? undefined
    : "must have a key and a value of up to 63 letters, digits and _ . -",
);
