import { TroupeError } from "../basics/errors.js";
import { parseInput } from "../basics/validation.js";
import type { ActorHandle, Untyped } from "./handle.js";
import { type GetOptions, getSchema, nameSchema } from "./options.js";
import { FIND_ACTOR, type FindActor } from "./protocol.js";

/** For an actor's own code: a handle to another actor of its runtime, or undefined. */
export async function getActor<Actor = Untyped>(
  name: string,
  options: GetOptions = {},
): Promise<ActorHandle<Actor> | undefined> {
  const find = Reflect.get(globalThis, FIND_ACTOR) as FindActor | undefined;
  if (!find)
    throw new TroupeError("INVALID_INPUT", "getActor() works inside an actor. Here, use runtime.actors.get().");
  const { namespace, callTimeoutMs } = parseInput(getSchema, options, "The options");
  return (await find(namespace, parseInput(nameSchema, name, "name"), callTimeoutMs)) as ActorHandle<Actor> | undefined;
}
