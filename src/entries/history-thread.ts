import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { codeOf, messageOf } from "../../actors/basics/errors.js";
import { connect } from "../../actors/threads/protocol.js";
import type { Call } from "../store/history/thread.js";
import { createHistoryApi } from "../store/history/thread-api.js";

const api = createHistoryApi(workerData);

const call: Call = (method, args) => {
  try {
    return { value: Reflect.apply(api[method], api, args) };
  } catch (error) {
    return { error: { message: messageOf(error), code: codeOf(error) } };
  }
};

// It is kept, or comlink would release the other side.
export const host = connect(parentPort as MessagePort, call);
