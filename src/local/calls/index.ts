export { type CurrentJob, currentJob } from "./current-job.js";
