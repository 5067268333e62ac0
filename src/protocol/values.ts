import { reviveThrown } from "../../actors/user-code/thrown.js";
import { decodeValue } from "../../actors/user-code/values.js";
import { serializeWhole } from "../../actors/user-code/whole-copy.js";

/** What a function returned, or the JSON that describes what it threw. */
interface FunctionResult {
  value?: unknown;
  thrown?: string;
}

/** In V8's format, which unlike JSON keeps all that an embedded runtime would. */
export const encodeResult = (result: FunctionResult): Buffer => serializeWhole(result);

export function decodeResult(bytes: Buffer): { value?: unknown; cause?: unknown } {
  // A copy, since typed arrays come out as views, and these bytes may be part of Node's shared pool.
  const { value, thrown } = decodeValue(Buffer.from(new Uint8Array(bytes).buffer)) as FunctionResult;
  return thrown === undefined ? { value } : { cause: reviveThrown(JSON.parse(thrown)) };
}
