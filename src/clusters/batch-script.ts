import { type CommandSpec, DEFAULT_STOP_GRACE_MS, DEFAULT_STOP_SIGNAL } from "../../machines/job-spec.js";
import type { Task } from "./adapter.js";
import { argvOf, quote } from "./shell.js";

/** The script's own exit code when it did not run the command. */
const NOT_RUN = 97;

/**
 * What a batch engine runs on the node, in POSIX sh since there may be no Node.js there. In its folder on shared storage:
 *
 * - `claim` is made atomically, so of two submits of one attempt only one runs.
 * - `status` gets a line for each thing that happens. It keeps the true result, which engines garble or forget.
 * - `stop` is watched for a word from the host, so a job gets its own signal and grace period on every engine.
 *
 * The host makes the last two beforehand: NFS may cache a file's absence, but checks its content on every open.
 */
export function batchScript({ attempt }: Task, folder: string, idVariable: string): string {
  const spec = attempt.spec as CommandSpec;
  const { cwd, stopSignal = DEFAULT_STOP_SIGNAL, stopGraceMs = DEFAULT_STOP_GRACE_MS } = spec;
  const argv = argvOf(spec).map(quote);
  const exports = Object.entries(attempt.env).map(([name, value]) => `export ${name}=${quote(value)}`);
  // Only the command and its descendants carry this random mark, even those that left its session.
  const mark = `TROUPE_CLUSTER_ATTEMPT=${attempt.token}`;

  return `cd ${quote(folder)} && mkdir claim || exit ${NOT_RUN}
note() { printf '%s\\n' "$*" >>${quote(`${folder}/status`)}; }
marked() { grep -lsF ${mark} /proc/[0-9]*/environ | cut -d/ -f3; }
send() { set -- "$1" $(marked); [ $# -gt 1 ] && { kill -s "$@" 2>/dev/null; :; }; }
enter() {
  cd ${quote(cwd)} || exit 1
${exports.join("\n")}
}
trap 'note signalled' HUP INT QUIT TERM
trap : USR1 USR2
note claimed "$${idVariable}"
( enter; command -v ${argv[0]} || exit 2 ) >/dev/null 2>&1
case $? in 1) note refused cwd; exit ${NOT_RUN};; 2) note refused program; exit ${NOT_RUN};; esac
read -r wish <stop && { note stopped; exit ${NOT_RUN}; }

(
  until read -r wish <stop; do sleep 1; done
  note stopped
  left=${Math.ceil(stopGraceMs / 1000)}
  [ "$wish" = kill ] || send ${stopSignal.slice("SIG".length)}
  while [ "$left" -gt 0 ] && [ "$wish" != kill ] && [ -n "$(marked)" ]; do
    sleep 1; left=$((left - 1)); read -r wish <stop
  done
  send KILL
) &
guard=$!

note started "$(date +%s)"
run() { ( exec >>log 2>&1 </dev/null; enter; export ${mark}; exec ${argv.join(" ")} ); }
run 2>complaint
code=$?
if grep -qx stopped status; then wait "$guard"; else kill -s KILL "$guard"; fi
for try in 1 2 3 4 5; do send KILL || break; done
[ -s complaint ] && complained=yes || complained=no
note ended "$(date +%s)" "$code" "$complained"
# Grid Engine would run the job again for 99, and hold it for 100.
case $code in 99|100) exit 1;; *) exit "$code";; esac
`;
}
