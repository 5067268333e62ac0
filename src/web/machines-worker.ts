// A busy runtime sends thousands of inspection events a second. They are taken here, off the page's own thread.
import { watchMachines } from "./inspection-feed.js";
import { type LiveMachine, LiveMachines } from "./live-machines.js";

const REPORT_MS = 150;
const MOST_LISTED = 100;

export interface MachineQuery {
  search: string;
  pickedId?: string;
}

export interface MachineReport {
  matching: number;
  listed: LiveMachine[];
  picked?: LiveMachine;
}

let machines = new LiveMachines();
let query: MachineQuery = { search: "" };
let picked: LiveMachine | undefined;
let isReportDue = false;

function report(): void {
  isReportDue = false;
  const all = machines.list();
  const matching = all.filter(({ name }) => name.includes(query.search));
  // One that has ended is still reported after it has left the list.
  picked = [...all, picked].find((machine) => machine?.sessionId === query.pickedId);
  postMessage({ matching: matching.length, listed: matching.slice(0, MOST_LISTED), picked } satisfies MachineReport);
}

addEventListener("message", ({ data }: MessageEvent<MachineQuery>) => {
  query = data;
  report();
});

watchMachines(new URL("..", location.href), {
  onOpen: () => {
    machines = new LiveMachines();
  },
  onEvent: (event) => {
    machines.take(event);
    if (!isReportDue) setTimeout(report, REPORT_MS);
    isReportDue = true;
  },
});
