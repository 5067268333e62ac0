// The page's security policy lets a worker start only from an address that this policy has made.
const addressOf = (name: string): string => `assets/${name}-worker.js`;
const policy = Reflect.get(window, "trustedTypes")?.createPolicy("workers", { createScriptURL: addressOf });

export function startWorker(name: "layout" | "machines"): Worker {
  return new Worker(policy?.createScriptURL(name) ?? addressOf(name));
}
