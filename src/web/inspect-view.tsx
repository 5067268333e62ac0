import { useEffect, useRef, useState } from "preact/hooks";
import { DefinitionChart } from "./definition-chart.js";
import { clip, formatCount, formatExactTime } from "./format.js";
import { feedStately, STATELY_INSPECTOR, watchMachines } from "./inspection-feed.js";
import { type LiveMachine, LiveMachines } from "./live-machines.js";
import { Badge, Card, Empty, Problem } from "./parts.js";
import { leavesOf } from "./statechart.js";

const REDRAW_MS = 150;
const MOST_LISTED = 100;

/** The machines as they were a moment ago: events are taken as they come, but drawn only a few times a second. */
function useMachines(): LiveMachine[] {
  const [list, setList] = useState<LiveMachine[]>([]);
  useEffect(() => {
    let machines = new LiveMachines();
    let timer: number | undefined;
    const stop = watchMachines({
      onOpen: () => {
        machines = new LiveMachines();
      },
      onEvent: (event) => {
        machines.take(event);
        timer ??= window.setTimeout(() => {
          timer = undefined;
          setList(machines.list());
        }, REDRAW_MS);
      },
    });
    return () => {
      stop();
      clearTimeout(timer);
    };
  }, []);
  return list;
}

const stateOf = ({ snapshot }: LiveMachine): string => leavesOf(snapshot.value ?? {}).join(", ");
const toneOf = (state: string): string => state.split(".")[0] as string;

export function InspectView() {
  const machines = useMachines();
  const [search, setSearch] = useState("");
  const [picked, setPicked] = useState<LiveMachine>();
  const matching = machines.filter(({ name }) => name.includes(search));
  // One that has ended stays on show after it has left the list.
  const shown = machines.find(({ sessionId }) => sessionId === picked?.sessionId) ?? picked ?? machines[0];
  useEffect(() => {
    if (shown && !shown.isSystem) setPicked((earlier) => earlier ?? shown);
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
              <span class="muted">{formatCount(matching.length)}</span>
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
            {matching.slice(0, MOST_LISTED).map((machine) => (
              <li key={machine.sessionId}>
                <button type="button" aria-pressed={machine === shown} onClick={() => setPicked(machine)}>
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

function StatelyButton() {
  const [{ isFeeding, error }, setState] = useState<{ isFeeding?: boolean; error?: Error }>({});
  const stopFeeding = useRef<(() => void) | undefined>(undefined);
  useEffect(() => () => stopFeeding.current?.(), []);
  const stop = (): void => {
    stopFeeding.current?.();
    setState({});
  };
  const start = (): void => {
    try {
      stopFeeding.current = feedStately(stop);
      setState({ isFeeding: true });
    } catch (error) {
      setState({ error: error as Error });
    }
  };
  return (
    <div class="actions">
      <Problem error={error} />
      <button type="button" onClick={isFeeding ? stop : start}>
        {isFeeding ? "Stop sending to Stately" : "Open in Stately"}
      </button>
    </div>
  );
}
