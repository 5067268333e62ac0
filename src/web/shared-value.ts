import { useLayoutEffect, useState } from "preact/hooks";

/** A value kept outside any component. */
export class SharedValue<Value> {
  #value: Value;
  readonly #listeners = new Set<(value: Value) => void>();

  constructor(value: Value) {
    this.#value = value;
  }

  get value(): Value {
    return this.#value;
  }

  set(value: Value): void {
    if (value === this.#value) return;
    this.#value = value;
    for (const listener of this.#listeners) listener(value);
  }

  subscribe(listener: (value: Value) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export function useShared<Value>(shared: SharedValue<Value>): Value {
  const [, setSeen] = useState(shared.value);
  useLayoutEffect(() => shared.subscribe(setSeen), [shared]);
  return shared.value;
}
