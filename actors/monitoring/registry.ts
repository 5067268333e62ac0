import { TroupeError } from "../basics/errors.js";

export interface RegisteredActor {
  readonly kind: "supervisor" | "class" | "machine";
  readonly namespace: string;
  readonly name: string;
  readonly threadId: number;
  kill(): void | Promise<void>;
}

/** Finds actors by namespace and name. A name has one holder at a time. */
export class Registry {
  readonly #namespaces = new Map<string, Map<string, RegisteredActor>>();

  add(actor: RegisteredActor): void {
    const { namespace, name } = actor;
    const names = this.#namespaces.get(namespace) ?? new Map<string, RegisteredActor>();
    if (names.has(name)) {
      const subject = `Actor ${JSON.stringify(name)} in namespace ${JSON.stringify(namespace)}`;
      throw new TroupeError("ACTOR_NAME_TAKEN", `${subject} is already registered; kill it or pick another name.`);
    }
    this.#namespaces.set(namespace, names.set(name, actor));
  }

  /** Frees the name, unless another actor has taken it since. */
  remove(actor: RegisteredActor): void {
    const names = this.#namespaces.get(actor.namespace);
    if (names?.get(actor.name) !== actor) return;
    names.delete(actor.name);
    if (names.size === 0) this.#namespaces.delete(actor.namespace);
  }

  get(namespace: string, name: string): RegisteredActor | undefined {
    return this.#namespaces.get(namespace)?.get(name);
  }

  list(namespace?: string): RegisteredActor[] {
    const namespaces = namespace === undefined ? [...this.#namespaces.values()] : [this.#namespaces.get(namespace)];
    return namespaces.flatMap((names) => (names ? [...names.values()] : []));
  }
}
