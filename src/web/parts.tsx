import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { connection, serverNow } from "./api.js";
import { capitalize } from "./format.js";

/** The time, renewed each second. It stands still while disconnected, since nothing is known to be running then. */
export function useNow(): number {
  const [, setTick] = useState(0);
  const now = useRef(serverNow());
  useEffect(() => {
    const timer = setInterval(() => setTick(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  if (connection.value === "live") now.current = serverNow();
  return now.current;
}

export function Badge({ tone }: { tone: string }) {
  return (
    <span class="badge" data-tone={tone}>
      {capitalize(tone.replace(/(?<=[a-z])(?=[A-Z])/g, " "))}
    </span>
  );
}

interface CardProps {
  title: string;
  tools?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, tools, children }: CardProps) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {tools}
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <h3>{title}</h3>
      {children}
    </div>
  );
}

export function Problem({ error }: { error?: Error }) {
  return error ? (
    <p class="problem" role="alert">
      {error.message}
    </p>
  ) : null;
}

interface ChoiceProps<Value> {
  label: string;
  options: readonly (readonly [Value, string])[];
  value: Value;
  onChange(value: Value): void;
}

export function Choice<Value>({ label, options, value, onChange }: ChoiceProps<Value>) {
  return (
    <fieldset class="choice" aria-label={label}>
      {options.map(([option, text]) => (
        <button key={text} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {text}
        </button>
      ))}
    </fieldset>
  );
}

export function Select<Value>({ label, options, value, onChange }: ChoiceProps<Value>) {
  const pick = (index: number): void => onChange(options[index]?.[0] as Value);
  return (
    <select aria-label={label} value={String(value)} onChange={(event) => pick(event.currentTarget.selectedIndex)}>
      {options.map(([option, text]) => (
        <option key={text} value={String(option)}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function Dialog({ title, onClose, children }: { title: string; onClose(): void; children: ComponentChildren }) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const { current } = dialog;
    current?.showModal();
    // Closing, unlike removal, gives the focus back.
    return () => current?.close();
  }, []);
  return (
    <dialog ref={dialog} onClose={onClose} aria-label={title}>
      <h2>{title}</h2>
      {children}
    </dialog>
  );
}

/** Runs one piece of work at a time, and keeps its error. */
export function useAction() {
  const [{ isBusy, error }, setState] = useState<{ isBusy?: boolean; error?: Error }>({});
  const run = (work: () => Promise<unknown>): void => {
    if (isBusy) return;
    setState({ isBusy: true });
    work().then(
      () => setState({}),
      (error) => setState({ error }),
    );
  };
  return { run, isBusy, error };
}
