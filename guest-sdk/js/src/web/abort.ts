// `AbortController` and `AbortSignal`.

import { millis } from "../time.ts";
import { EventTarget, callbacksOf, defineHandler, dispatch } from "./event-target.ts";
import { Event } from "./event.ts";
import { checkInternal, defineInterface, internal, toList } from "./idl.ts";
import { setTimeout } from "./timers.ts";

let abort: (signal: AbortSignal, reason: unknown) => void;
/** True if aborting `signal` would call a listener, its own or that of a signal which follows it. */
export let isObserved: (signal: AbortSignal) => boolean;

export class AbortSignal extends EventTarget {
  static {
    abort = (signal, reason) => signal.#abort(reason);
    isObserved = (signal) =>
      [signal, ...signal.#dependents].some((it) => callbacksOf(it, "abort").length > 0);
  }

  static abort(reason: unknown = undefined): AbortSignal {
    const signal = new AbortSignal(internal);
    signal.#abort(reason);
    return signal;
  }

  static timeout(ms: number): AbortSignal {
    const signal = new AbortSignal(internal);
    setTimeout(() => signal.#abort(new DOMException(`timed out after ${ms} ms`, "TimeoutError")), millis(ms));
    return signal;
  }

  static any(signals: Iterable<AbortSignal>): AbortSignal {
    const given = toList("the signals", signals);
    if (!given.every((signal) => signal instanceof AbortSignal))
      throw new TypeError("expected abort signals");
    const aborted = given.find((signal) => signal.aborted);
    if (aborted) return AbortSignal.abort(aborted.#reason);
    const dependent = new AbortSignal(internal);
    dependent.#sources = new Set(given.flatMap((signal) => [...(signal.#sources ?? [signal])]));
    for (const source of dependent.#sources) source.#dependents.add(dependent);
    return dependent;
  }

  /** `undefined` until the signal is aborted. */
  #reason: unknown;
  /** For a signal from `any`, the signals that it follows. None of those is itself from `any`. */
  #sources: Set<AbortSignal> | undefined;
  readonly #dependents = new Set<AbortSignal>();

  constructor(key: unknown = undefined) {
    checkInternal(key);
    super();
  }

  get aborted(): boolean {
    return this.#reason !== undefined;
  }

  get reason(): unknown {
    return this.#reason;
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.#reason;
  }

  #abort(reason: unknown = new DOMException("This operation was aborted", "AbortError")): void {
    if (this.aborted) return;
    // Every signal is marked before any listener runs.
    const signals = [this, ...this.#dependents];
    for (const signal of signals) {
      signal.#reason = reason;
      for (const source of signal.#sources ?? []) source.#dependents.delete(signal);
    }
    for (const signal of signals) dispatch(signal, new Event("abort"));
  }
}
defineHandler(AbortSignal.prototype, "abort");
defineInterface(AbortSignal);

export class AbortController {
  readonly #signal = new AbortSignal(internal);

  get signal(): AbortSignal {
    return this.#signal;
  }

  abort(reason: unknown = undefined): void {
    abort(this.#signal, reason);
  }
}
defineInterface(AbortController);
