import type { Chart } from "./chart-layout.js";

/** Supplied by the build, from the real job machine. */
declare const JOB_CHART: Chart;

export const jobChart = JOB_CHART;
