export { type Failure, failures } from "../../machines/failures.js";
export {
  type ClusterAdapter,
  type Ended,
  type LogRequest,
  type Observation,
  SubmitError,
  type Task,
  type Trouble,
} from "./adapter.js";
export { type BatchEngine, type BatchOptions, type BatchRow, batchExecutor } from "./batch.js";
export type { Tool, ToolOptions, ToolResult } from "./batch-tools.js";
export { clusterExecutor } from "./cluster-executor.js";
export { clusterFailures } from "./cluster-failures.js";
export { type GridEngineOptions, gridEngine } from "./grid-engine.js";
export { type KubernetesOptions, kubernetes } from "./kubernetes.js";
export { skipCopied } from "./log-copy.js";
export type { ClusterOptions } from "./options.js";
export { type RayOptions, ray } from "./ray.js";
export { type Abilities, refuseBeyond } from "./refusals.js";
export { type SlurmOptions, slurm } from "./slurm.js";
