import { syncBuiltinESMExports } from "node:module";

/** Changes to Node's own objects, which can all be undone. */
export class Patches {
  readonly #undos: (() => void)[] = [];

  wrap<Holder extends object, Key extends keyof Holder>(
    holder: Holder,
    key: Key,
    wrap: (original: Holder[Key]) => unknown,
  ): void {
    const enumerable = Object.prototype.propertyIsEnumerable.call(holder, key);
    this.define(holder, key, { value: wrap(holder[key]), writable: true, enumerable });
  }

  define(holder: object, key: PropertyKey, descriptor: PropertyDescriptor): void {
    const before = Object.getOwnPropertyDescriptor(holder, key);
    Object.defineProperty(holder, key, { ...descriptor, configurable: true });
    this.add(() => (before ? Object.defineProperty(holder, key, before) : Reflect.deleteProperty(holder, key)));
  }

  add(undo: () => void): void {
    this.#undos.push(undo);
  }

  undo(): void {
    for (const undo of this.#undos.splice(0).reverse()) undo();
    syncBuiltinESMExports();
  }
}
