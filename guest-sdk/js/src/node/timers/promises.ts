// `node:timers/promises`.

import * as timers from "../../globals/timers.ts";
import { abortError } from "../internal/errors.ts";
import { defaultExport } from "../internal/exports.ts";
import * as namespace from "./promises.ts";

type Options = { signal?: AbortSignal };

/** The timer gets `resolve` itself, because that is how a flow recognises a sleep that a cancellation ends. */
async function wait<T>(start: (resolve: (value: T) => void) => Disposable, signal?: AbortSignal): Promise<T> {
  if (signal?.aborted) throw abortError(signal);
  const { promise, resolve, reject } = Promise.withResolvers<T>();
  const timer = start(resolve);
  const onAbort = (): void => reject(abortError(signal!));
  signal?.addEventListener("abort", onAbort);
  try {
    return await promise;
  } finally {
    timer[Symbol.dispose]();
    signal?.removeEventListener("abort", onAbort);
  }
}

export function setTimeout<T>(delay?: number, value?: T, { signal }: Options = {}): Promise<T> {
  return wait((resolve) => timers.setTimeout(resolve, delay, value), signal);
}

export function setImmediate<T>(value?: T, { signal }: Options = {}): Promise<T> {
  return wait((resolve) => timers.setImmediate(resolve, value), signal);
}

/** As on Node, a slow consumer does not miss an interval, but gets it late. */
export async function* setInterval<T>(delay = 1, value?: T, options: Options = {}): AsyncGenerator<T> {
  for (let due = performance.now() + delay; ; due += delay) {
    yield await setTimeout(due - performance.now(), value, options);
  }
}

export const scheduler = {
  wait: (delay: number, options?: Options): Promise<void> => setTimeout(delay, undefined, options),
  yield: (): Promise<void> => setImmediate(),
};

export default defaultExport(namespace);
