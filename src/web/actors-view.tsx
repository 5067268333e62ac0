import { useState } from "preact/hooks";
import type { ActorInfo } from "../runtime/actors.js";
import { formatAge } from "../system/quantities.js";
import { formatCount } from "./format.js";
import { Badge, Card, Empty, Problem, useNow } from "./parts.js";
import { jobLink } from "./route.js";
import { usePolled } from "./use-polled.js";

const ROWS_PER_NAMESPACE = 100;

export function ActorsView() {
  const { data, error } = usePolled<ActorInfo[]>("v1/actors", 1000);
  const [search, setSearch] = useState("");
  const namespaces = new Map<string, ActorInfo[]>();
  for (const actor of data ?? []) {
    if (!actor.name.includes(search) && !actor.namespace.includes(search)) continue;
    if (!namespaces.get(actor.namespace)?.push(actor)) namespaces.set(actor.namespace, [actor]);
  }

  return (
    <>
      <header class="heading">
        <div>
          <h1>Actors</h1>
          <div class="actions">
            <input
              type="search"
              aria-label="Search actors"
              placeholder="Name or namespace"
              onInput={(event) => setSearch(event.currentTarget.value)}
            />
          </div>
        </div>
        <p class="muted">The registry, by namespace. Each admitted job has a supervisor.</p>
      </header>
      <Problem error={error} />
      {[...namespaces]
        .sort(([a], [b]) => a.localeCompare(b))
        .map(([name, actors]) => (
          <Namespace key={name} name={name} actors={actors} />
        ))}
      {data && namespaces.size === 0 && <Empty title="No actor matches" />}
    </>
  );
}

function Namespace({ name, actors }: { name: string; actors: ActorInfo[] }) {
  const now = useNow();
  const shown = actors.slice(0, ROWS_PER_NAMESPACE);
  const count = `${shown.length < actors.length ? `${shown.length} of ` : ""}${formatCount(actors.length)}`;
  return (
    <Card title={name} tools={<span class="muted">{`${count} ${actors.length === 1 ? "actor" : "actors"}`}</span>}>
      <table class="actors">
        <thead>
          <tr>
            <th class="status">Health</th>
            <th>Name</th>
            <th class="time">Kind</th>
            <th class="time">Thread</th>
            <th class="time">Last ping</th>
            <th class="time">Restarts</th>
          </tr>
        </thead>
        <tbody>
          {shown.map(({ name, kind, health, threadId, lastPingAt, restarts }) => (
            <tr key={name}>
              <td class="status">
                <Badge tone={health} />
              </td>
              <td class="id">{kind === "supervisor" ? <a href={jobLink(name)}>{name}</a> : name}</td>
              <td class="time muted">{kind}</td>
              <td class="time" data-label="Thread">
                {threadId === 0 ? "main" : threadId}
              </td>
              <td class="time muted" data-label="Last ping">
                {lastPingAt === null ? "–" : formatAge(now - lastPingAt)}
              </td>
              <td class="time" data-label="Restarts">
                {restarts}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}
