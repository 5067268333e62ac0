import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { formatExactTime } from "../system/quantities.js";
import { DefinitionChart } from "./definition-chart.js";
import { clip, formatCount } from "./format.js";
import type { LiveMachine } from "./live-machines.js";
import type { MachineQuery, MachineReport } from "./machines-worker.js";
import { Badge, Card, Empty } from "./parts.js";
import { leavesOf } from "./statechart.js";
import { STATELY_INSPECTOR, StatelyButton } from "./stately-button.js";
import { startWorker } from "./workers.js";

function useMachines({ search, pickedId }: MachineQuery): MachineReport {
  const [report, setReport] = useState<MachineReport>({ matching: 0, listed: [] });
  const [worker] = useState(() => startWorker("machines"));
  useLayoutEffect(() => {
    worker.onmessage = ({ data }) => setReport(data);
    return () => worker.terminate();
  }, [worker]);
  useEffect(() => worker.postMessage({ search, pickedId }), [worker, search, pickedId]);
  return report;
}

const stateOf = ({ snapshot }: LiveMachine): string => leavesOf(snapshot.value ?? {}).join(", ");
const toneOf = (state: string): string => state.split(".")[0] as string;

export function InspectView() {
  const [search, setSearch] = useState("");
  const [chosen, setChosen] = useState<LiveMachine>();
  const { matching, listed, picked } = useMachines({ search, pickedId: chosen?.sessionId });
  const shown = (picked?.sessionId === chosen?.sessionId ? picked : chosen) ?? listed[0];
  useEffect(() => {
    if (shown && !shown.isSystem) setChosen((earlier) => earlier ?? shown);
  }, [shown]);

  return (
    <>
      <header class="heading">
        <div>
          <h1>Inspect</h1>
          <StatelyButton />
        </div>
        <p class="muted">
          Live state machines from every thread. Open in Stately sends their names, definitions, states and events to a
          page from {STATELY_INSPECTOR.host}, so that data leaves this machine.
        </p>
      </header>
      <div class="columns list-first">
        <Card
          title="Machines"
          tools={
            <>
              <span class="muted">{formatCount(matching)}</span>
              <input
                type="search"
                aria-label="Search machines"
                placeholder="Search names"
                onInput={(event) => setSearch(event.currentTarget.value)}
              />
            </>
          }
        >
          <ul class="machines">
            {listed.map((machine) => (
              <li key={machine.sessionId}>
                <button
                  type="button"
                  aria-pressed={machine.sessionId === shown?.sessionId}
                  onClick={() => setChosen(machine)}
                >
                  <span>{machine.name}</span>
                  <code data-tone={machine.snapshot.status === "stopped" ? "stopped" : toneOf(stateOf(machine))}>
                    {stateOf(machine)}
                  </code>
                </button>
              </li>
            ))}
          </ul>
        </Card>
        {shown ? <Machine machine={shown} /> : <Empty title="Waiting for the runtime's machines" />}
      </div>
    </>
  );
}

function Machine({ machine: { name, definition, snapshot, steps } }: { machine: LiveMachine }) {
  const context = JSON.stringify(snapshot.context ?? {}, null, 2);
  return (
    <div>
      <Card title={name} tools={<Badge tone={snapshot.status} />}>
        <DefinitionChart definition={definition} trail={steps.map(({ state }) => state)} />
      </Card>
      {context !== "{}" && (
        <Card title="Context">
          <pre class="terminal context">{clip(context, 20_000)}</pre>
        </Card>
      )}
      <Card title="Transitions">
        <ol class="timeline">
          {steps.map(({ at, event, state }, index) => (
            <li key={index} data-tone={toneOf(leavesOf(state)[0] ?? "")}>
              <code>{leavesOf(state).join(", ")}</code>
              <time>{formatExactTime(at)}</time>
              <span>{event ?? "First seen"}</span>
            </li>
          ))}
        </ol>
      </Card>
    </div>
  );
}
