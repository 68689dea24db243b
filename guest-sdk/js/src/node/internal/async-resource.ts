// `AsyncResource`, which runs callbacks in the context that created it.

import { currentContext, runInContext } from "./context.ts";
import { checkFunction } from "./errors.ts";

export type AnyFunction = (...values: any[]) => unknown;

export class AsyncResource {
  readonly #context = currentContext;

  static bind(callback: AnyFunction, _type?: string, receiver?: unknown): AnyFunction {
    return new AsyncResource().bind(callback, receiver);
  }

  runInAsyncScope(callback: AnyFunction, receiver?: unknown, ...values: unknown[]): unknown {
    return runInContext(this.#context, () => callback.apply(receiver, values));
  }

  bind(callback: AnyFunction, receiver?: unknown): AnyFunction {
    checkFunction("fn", callback);
    const run = this.runInAsyncScope.bind(this, callback);
    function bound(this: unknown, ...values: unknown[]): unknown {
      return run(receiver === undefined ? this : receiver, ...values);
    }
    return Object.defineProperty(bound, "length", { value: callback.length });
  }

  emitDestroy(): this {
    return this;
  }

  asyncId(): number {
    return 0;
  }

  triggerAsyncId(): number {
    return 0;
  }
}
