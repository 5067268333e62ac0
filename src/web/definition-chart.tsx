import ElkApi, { type ELK } from "elkjs/lib/elk-api.js";
import { useEffect, useState } from "preact/hooks";
import { type AnyStateNode, createMachine, type StateValue } from "xstate";
import { jobMachine } from "../../machines/job.js";
import { type Chart, layOut } from "./chart-layout.js";
import { jobChart } from "./job-chart.js";
import { Empty, Problem } from "./parts.js";
import { Statechart } from "./statechart.js";
import { startWorker } from "./workers.js";

let elk: ELK | undefined;
const charts = new Map<string, Promise<Chart>>();

const stateIdsIn = ({ id, states }: AnyStateNode): string => [id, ...Object.values(states).map(stateIdsIn)].join();

async function chartOf(definition: string): Promise<Chart> {
  const machine = createMachine(JSON.parse(definition));
  if (stateIdsIn(machine.root) === stateIdsIn(jobMachine.root)) return jobChart;
  elk ??= new ElkApi({ workerFactory: () => startWorker("layout") });
  return layOut(machine, elk);
}

/** Draws any machine from its definition. The layout is done in a worker, once for each definition. */
export function DefinitionChart({ definition, trail }: { definition: string; trail: StateValue[] }) {
  const [result, setResult] = useState<{ definition: string; chart?: Chart; error?: Error }>();
  useEffect(() => {
    let isWanted = true;
    if (!charts.has(definition)) charts.set(definition, chartOf(definition));
    charts.get(definition)?.then(
      (chart) => isWanted && setResult({ definition, chart }),
      ({ message }) => isWanted && setResult({ definition, error: new Error(`It cannot be drawn: ${message}`) }),
    );
    return () => {
      isWanted = false;
    };
  }, [definition]);

  if (result?.definition !== definition) return <Empty title="Drawing…" />;
  return result.chart ? <Statechart chart={result.chart} trail={trail} label="Statechart" /> : <Problem {...result} />;
}
