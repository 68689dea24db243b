// A flow's request handlers. An entity has its own loop, in `entity.ts`.
//
// The flow opens its `accept` only when it is about to wait. So the flow has always reacted to one request
// before it takes the next, and a flow that ends on a request leaves the next for its successor.

import { conditions } from "./conditions.ts";
import { declaredRequest } from "./declarations.ts";
import { Failure, asFailure, fromWire, toWire } from "./failure.ts";
import { isThenable } from "./loop.ts";
import {
  type Scope,
  abandonHandle,
  hasHostHandles,
  noteUndeliveredCancellation,
  onCompletion,
  receivedCancellation,
  setBeforeWait,
} from "./operations.ts";
import { NativePromise, forgetDeadlock } from "./promises.ts";
import { toJsonSchema } from "./schema.ts";
import { Signature, payloadArgument } from "./signature.ts";
import { checkName, checkOptions, encode, encodeIfAny } from "./values.ts";

/** The outcome of `accept`. */
export interface Request {
  name: string;
  payload: unknown;
}

interface Handler {
  run(payload: unknown): unknown;
  signature: Signature;
  /** The JSON Schema that the host has been given. */
  schema: string | undefined;
  /** The scope of the context that registered the handler. */
  scope: Scope;
}

const handlers = new Map<string, Handler>();
/** Maps the handle of each request that has no reply yet to its handler. */
const running = new Map<number, Handler>();
/** The handle of the open `accept`. */
let accepting: number | undefined;
let intake: "open" | "closed" | "entity" = "open";
/** Resolved when the last running handler has replied. */
let allReplied: PromiseWithResolvers<void> | undefined;

export function register(
  scope: Scope,
  name: string,
  run: Handler["run"],
  options?: { schema?: unknown },
): void {
  refuseInEntity("ctx.handle");
  checkName("a request's name", name);
  if (typeof run !== "function") {
    throw new TypeError('handle takes a name and a function, as in ctx.handle("add", (payload) => …)');
  }
  const { schema: given } = checkOptions("a handler", options, ["schema"]);
  const key = String(name);
  const schema = encodeIfAny(toJsonSchema(`the schema of \`${key}\``, given, "input"));
  const declared = declaredRequest(key);
  const signature = new Signature(key, { ...declared, inputSchema: given ?? declared?.inputSchema });
  const previous = handlers.get(key);
  if (!previous || previous.schema !== schema) __loom.register(key, schema);
  handlers.set(key, { run, signature, schema, scope });
  watchForRequests();
}

export function hasHandlers(): boolean {
  return handlers.size > 0;
}

/** Makes the event loop keep an `accept` open whenever the flow needs one. */
export function watchForRequests(): void {
  setBeforeWait(beforeWait);
}

/** Returns true if it has replied to a request, which may let the flow go on. */
function beforeWait(): boolean {
  for (const [handle, { scope }] of running) {
    // The handler's operations are abandoned too, so it would never resume.
    if (!scope.isAbandoned) continue;
    fail(handle, abandoned());
    return true;
  }
  if (accepting !== undefined || intake !== "open" || receivedCancellation()) return false;
  // A cancellation arrives only through a handle. The host gives no request to a flow that has no handler.
  const needsHandle = conditions.size > 0 && !hasHostHandles();
  if (handlers.size > 0 || needsHandle) {
    accepting = __loom.accept();
    onCompletion(accepting, onAccepted);
  }
  return false;
}

function abandoned(): Failure {
  return Failure.permanent("abandoned", "the saga or the branch that registered this handler was abandoned");
}

function onAccepted({ handle, output, failure }: Completion): void {
  accepting = undefined;
  if (failure) {
    const error = fromWire(failure);
    if (!error.isCancelled) throw error;
    return noteUndeliveredCancellation(error);
  }
  const { name, payload } = __loom.parseJson(output!) as Request;
  const handler = handlers.get(name)!;
  running.set(handle, handler);
  void respond(handle, handler, payload);
}

async function respond(handle: number, { run, signature, scope }: Handler, payload: unknown): Promise<void> {
  try {
    if (scope.isAbandoned) throw abandoned();
    const result = signature.call((parsed) => run(payloadArgument(run, 0, parsed)), payload);
    // A plain result is encoded at once, before any other code can change it.
    const output = encode(isThenable(result) ? await result : result);
    if (forget(handle)) __loom.reply(handle, output, undefined);
  } catch (error) {
    fail(handle, error);
  }
}

function fail(handle: number, error: unknown): void {
  if (forget(handle)) __loom.replyFailure(handle, toWire(asFailure(error)));
}

/** Returns false if the request has already had its reply. */
function forget(handle: number): boolean {
  if (!running.delete(handle)) return false;
  forgetDeadlock();
  if (running.size === 0) allReplied?.resolve();
  return true;
}

/** Stops taking requests. If any handler is still running, returns a promise that resolves when none is. */
export function finishRequests(): Promise<void> | undefined {
  intake = "closed";
  if (accepting !== undefined) abandonHandle(accepting);
  accepting = undefined;
  if (running.size === 0) return undefined;
  allReplied ??= NativePromise.withResolvers<void>();
  return allReplied.promise;
}

/** Leaves every request to the entity's loop. */
export function becomeEntity(): void {
  intake = "entity";
}

export function refuseInEntity(feature: string): void {
  if (intake === "entity") throw new TypeError(`an entity cannot use ${feature}, which is only for flows`);
}
