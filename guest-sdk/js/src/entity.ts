// Entities: the definition that `entity` returns, and the loop that serves its requests one at a time.
//
// This loop runs for every request, so a handler that awaits nothing costs no promise.

import type * as api from "loom";
import { RESERVED_NAMES } from "./calls.ts";
import { Context, warnOfOpenWork } from "./context.ts";
import { Definition } from "./definition.ts";
import { StateReader } from "./entity-state.ts";
import { asFailure, fromWire, printUnhandledRejections, toWire } from "./failure.ts";
import { type EventLoop, blockOn } from "./loop.ts";
import { Scope, abandonEverything, receivedCancellation } from "./operations.ts";
import { type Request, becomeEntity } from "./requests.ts";
import { undoAbandonedSagas, unwindSagas } from "./saga.ts";
import { toJsonSchema } from "./schema.ts";
import { type Schemas, Signature, payloadArgument } from "./signature.ts";
import { checkOptions, encode, entriesOf } from "./values.ts";

type Run = (...parameters: unknown[]) => unknown;
type Methods = Record<string, Run | (Schemas & { run: Run })>;

interface Options {
  initial: unknown;
  stateSchema?: unknown;
  handlers: Methods;
  queries?: Methods;
}

/** A handler or a query. */
interface Method {
  run: Run;
  signature: Signature;
}

/** The input of an entity's execution, which `wit/loom.wit` documents. */
interface Input {
  key: string;
  state?: unknown;
  query?: string;
  payload?: unknown;
}

class EntityContext extends Context implements api.EntityContext {
  readonly key: string;

  constructor(scope: Scope, key: string) {
    super(scope);
    this.key = key;
  }
}

function toMethods(kind: "handler" | "query", given: Methods | undefined): Map<string, Method> {
  const methods = new Map<string, Method>();
  for (const [name, method] of entriesOf(kind === "query" ? "`queries`" : "`handlers`", given)) {
    const label = `the ${kind} \`${name}\``;
    if (RESERVED_NAMES.includes(name)) {
      throw new TypeError(`${label} needs another name, because JavaScript calls \`${name}\` by itself`);
    }
    const { run, ...schemas } =
      typeof method === "function"
        ? { run: method }
        : checkOptions(label, method, ["inputSchema", "outputSchema", "run"]);
    if (typeof run !== "function") throw new TypeError(`${label} must be a function, or have one as \`run\``);
    methods.set(name, { run, signature: new Signature(name, schemas) });
  }
  return methods;
}

function describeMethods(methods: Map<string, Method>): Record<string, Schemas> {
  return Object.fromEntries([...methods].map(([name, { signature }]) => [name, signature.describe()]));
}

export class EntityDefinition extends Definition {
  readonly #handlers: Map<string, Method>;
  readonly #queries: Map<string, Method>;
  readonly #stateSchema: unknown;
  readonly #reader: StateReader;

  constructor(description: string | api.Details, options: Options) {
    const details = typeof description === "string" ? { id: description } : description;
    if (typeof details?.id !== "string" || !options?.handlers) {
      throw new TypeError(
        'entity() takes an id and a definition, as in entity("name", { initial, handlers })',
      );
    }
    checkOptions("an entity's description", details, ["id", "description", "version"]);
    checkOptions("an entity", options, ["initial", "stateSchema", "handlers", "queries"]);
    super("flow", details, () => {
      throw new TypeError(`\`${details.id}\` is an entity; call it with ctx.entity`);
    });
    this.#handlers = toMethods("handler", options.handlers);
    this.#queries = toMethods("query", options.queries);
    this.#stateSchema = options.stateSchema;
    this.#reader = new StateReader(details.id, options.initial, options.stateSchema);
  }

  override describe(): object {
    const stateSchema = toJsonSchema(`the stateSchema of entity \`${this.id}\``, this.#stateSchema, "input");
    return {
      ...super.describe(),
      requests: describeMethods(this.#handlers),
      entity: { queries: describeMethods(this.#queries), stateSchema },
    };
  }

  /** Returns the output of a query. With any other input, it serves requests until it throws the cancellation. */
  override serve(loop: EventLoop, input: string): string {
    becomeEntity();
    const { key, state, query, payload } = __loom.parseJson(input) as Input;
    const json = state === undefined ? this.#reader.initialJson : JSON.stringify(state);
    if (query === undefined) return this.#serveRequests(loop, key, json);
    const { run, signature } = this.#find(this.#queries, query);
    const value = this.#reader.read(loop, json);
    const call = (parsed: unknown): unknown => run(value, payloadArgument(run, 1, parsed));
    return encode(blockOn(loop, () => signature.call(call, payload ?? null)));
  }

  #find(methods: Map<string, Method>, name: string): Method {
    const method = methods.get(name);
    if (!method) throw new TypeError(`\`${this.id}\` has no handler \`${name}\``);
    return method;
  }

  #serveRequests(loop: EventLoop, key: string, firstJson: string): never {
    let json = firstJson;
    /** The state in `json`, if it has been parsed and no handler has seen it. */
    let unused: object | undefined;
    for (;;) {
      // This is the only open handle, because each request ends by closing all the others.
      const handle = __loom.accept();
      const accepted = __loom.next();
      if (accepted.failure) throw fromWire(accepted.failure);
      const scope = new Scope();
      try {
        const request = __loom.parseJson(accepted.output!) as Request;
        const state = unused ?? this.#reader.read(loop, json);
        unused = undefined;
        const output = this.#handle(loop, scope, key, state, request);
        const newJson = encode(state);
        const hasChanged = newJson !== json;
        const checked = hasChanged ? this.#reader.check(loop, newJson) : undefined;
        endRequest(scope);
        const refusal = __loom.reply(handle, output, hasChanged ? newJson : undefined);
        if (!refusal) {
          json = newJson;
          unused = checked;
        }
      } catch (thrown) {
        const error = scope.sagas.size > 0 ? blockOn(loop, () => unwindSagas([scope], thrown)) : thrown;
        endRequest(scope);
        __loom.replyFailure(handle, toWire(asFailure(error)));
      }
      // The host delivers a cancellation only once, so the next `accept` would wait for ever.
      const cancellation = receivedCancellation();
      if (cancellation) throw fromWire(cancellation);
    }
  }

  /** Runs a handler to its end, and returns the JSON of its output. */
  #handle(loop: EventLoop, scope: Scope, key: string, state: object, { name, payload }: Request): string {
    const { run, signature } = this.#find(this.#handlers, name);
    const ctx = new EntityContext(scope, key);
    // These functions have no names, because the build gives a function its name anew each time it is created.
    const output = blockOn(loop, () =>
      signature.call((parsed) => run(ctx, state, payloadArgument(run, 2, parsed)), payload),
    );
    if (scope.sagas.size > 0) blockOn(loop, () => undoAbandonedSagas([scope]));
    if (scope.operations.size > 0) warnOfOpenWork(scope, `the handler \`${name}\``);
    return encode(output);
  }
}

/** Drops all that a handler has left behind, so that none of it reaches the next request. */
function endRequest(scope: Scope): void {
  scope.abandon();
  printUnhandledRejections();
  abandonEverything();
}
