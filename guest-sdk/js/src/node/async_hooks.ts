// `node:async_hooks`. Loading it makes every promise slower, so no other module of the SDK may import it.

import * as namespace from "./async_hooks.ts";
import { type AnyFunction, AsyncResource } from "./internal/async-resource.ts";
import { startTracking, trackTimers } from "./internal/context-tracking.ts";
import { type AsyncContext, currentContext, enterContext, runInContext } from "./internal/context.ts";
import { unsupported } from "./internal/errors.ts";
import { defaultExport } from "./internal/exports.ts";

const REMEDY = "use AsyncLocalStorage";

startTracking();

export class AsyncLocalStorage<T> {
  readonly name: string;
  readonly #defaultValue: T | undefined;
  /** The key of this storage in a context. `disable` replaces it, which hides the store in every context. */
  #key = {};

  constructor(options: { name?: string; defaultValue?: T } = {}) {
    this.name = options.name ?? "";
    this.#defaultValue = options.defaultValue;
  }

  static bind(callback: AnyFunction): AnyFunction {
    return AsyncResource.bind(callback);
  }

  static snapshot(): AnyFunction {
    return AsyncResource.bind((callback, ...values) => callback(...values));
  }

  #contextWith(store: T | undefined): AsyncContext {
    trackTimers();
    return new Map(currentContext).set(this.#key, store);
  }

  getStore(): T | undefined {
    return currentContext.has(this.#key) ? (currentContext.get(this.#key) as T) : this.#defaultValue;
  }

  run(store: T | undefined, callback: AnyFunction, ...values: unknown[]): unknown {
    return runInContext(this.#contextWith(store), () => callback(...values));
  }

  exit(callback: AnyFunction, ...values: unknown[]): unknown {
    return this.run(undefined, callback, ...values);
  }

  enterWith(store: T): void {
    enterContext(this.#contextWith(store));
  }

  disable(): void {
    this.#key = {};
  }
}

export { AsyncResource };
export const asyncWrapProviders = {};
export const executionAsyncId = (): number => 0;
export const triggerAsyncId = (): number => 0;
export const executionAsyncResource = unsupported("async_hooks.executionAsyncResource", REMEDY);

/** Packages create a hook when they load, and enable it only if the user asks for it. */
export function createHook(): object {
  return {
    enable: unsupported("async_hooks.createHook", REMEDY),
    disable() {
      return this;
    },
  };
}

export default defaultExport(namespace);
