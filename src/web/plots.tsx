import { useState } from "preact/hooks";
import type { RuntimeStats } from "../runtime/runtime.js";
import type { History, HistoryPoint } from "../server/history.js";
import { formatAmount, formatCount, formatResource } from "./format.js";
import { Problem, Select } from "./parts.js";
import { Plot, type Series } from "./plot.js";
import { usePolled } from "./use-polled.js";

const SPANS = [
  [120, "2 min"],
  [900, "15 min"],
  [3600, "1 hour"],
] as const;

const RESOURCE_NAMES: Record<string, string> = { cpus: "CPUs", gpus: "GPUs", memoryBytes: "Memory", diskBytes: "Disk" };
const RESOURCE_TONES = ["all", "RUNNING", "PENDING", "SUCCEEDED", "STOPPED"];

const finishing = (tone: keyof HistoryPoint["finished"], name: string): Series => ({
  name,
  tone,
  valueAt: (point) => point.finished[tone],
  textAt: (point) => formatAmount(point.finished[tone]),
});

const counting = (key: "pending" | "running", name: string, tone: string): Series => ({
  name,
  tone,
  valueAt: (point) => point[key],
  textAt: (point) => formatCount(Math.round(point[key])),
});

const THROUGHPUT = [
  finishing("SUCCEEDED", "Succeeded"),
  finishing("FAILED", "Failed"),
  finishing("STOPPED", "Stopped"),
];
const QUEUE = [counting("pending", "Pending", "PENDING"), counting("running", "Running", "RUNNING")];

export function Plots({ stats }: { stats: RuntimeStats | undefined }) {
  const [seconds, setSeconds] = useState<number>(SPANS[0][0]);
  const { data: history, error } = usePolled<History>(`v1/history?seconds=${seconds}`, 1000);

  const resources = Object.entries(stats?.resources ?? {})
    .filter(([name]) => name === "cpus" || history?.points.some(({ used }) => used[name]))
    .filter(([name, { total }]) => total > 0 && !name.includes("runningJobs"))
    .map(([name, { total }], index): Series => {
      const usedAt = ({ used }: HistoryPoint): number => used[name] ?? 0;
      return {
        name: RESOURCE_NAMES[name] ?? name.replace(/^custom\./, ""),
        tone: RESOURCE_TONES[index % RESOURCE_TONES.length] as string,
        valueAt: (point) => (100 * usedAt(point)) / total,
        textAt: (point) => `${formatResource(name, usedAt(point))} of ${formatResource(name, total)}`,
      };
    });

  const spans = <Select label="Time shown" options={SPANS} value={seconds} onChange={setSeconds} />;
  return (
    <div class="plots">
      <Problem error={error} />
      <Plot title="Finished per second" history={history} series={THROUGHPUT} />
      <Plot title="Queue" history={history} series={QUEUE} />
      <Plot title="Resources reserved" history={history} series={resources} isPercent tools={spans} />
    </div>
  );
}
