// `AbortController` and `AbortSignal`.

import { millis } from "../time.ts";
import { setTimeout } from "./timers.ts";

type Listener = (event: { type: "abort"; target: AbortSignal }) => void;

/** The key of the method that aborts a signal. It is a symbol, so that user code does not call it. */
const fire = Symbol("fire");

export class AbortSignal {
  static abort(reason?: unknown): AbortSignal {
    const signal = new AbortSignal();
    signal[fire](reason);
    return signal;
  }

  static timeout(ms: number): AbortSignal {
    const signal = new AbortSignal();
    const abort = (): void => signal[fire](new DOMException(`timed out after ${ms} ms`, "TimeoutError"));
    setTimeout(abort, millis(ms));
    return signal;
  }

  static any(sources: AbortSignal[]): AbortSignal {
    const signal = new AbortSignal();
    for (const source of sources) {
      if (source.aborted) signal[fire](source.reason);
      else source.addEventListener("abort", () => signal[fire](source.reason));
    }
    return signal;
  }

  aborted = false;
  reason: unknown;
  onabort: Listener | null = null;
  readonly #listeners = new Set<Listener>();

  [fire](reason: unknown = new DOMException("the operation was aborted", "AbortError")): void {
    if (this.aborted) return;
    this.aborted = true;
    this.reason = reason;
    for (const listener of [this.onabort, ...this.#listeners]) listener?.({ type: "abort", target: this });
  }

  addEventListener(type: string, listener: Listener): void {
    if (type === "abort") this.#listeners.add(listener);
  }

  removeEventListener(_: string, listener: Listener): void {
    this.#listeners.delete(listener);
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.reason;
  }
}

export class AbortController {
  readonly signal: AbortSignal = new AbortSignal();

  abort(reason?: unknown): void {
    this.signal[fire](reason);
  }
}
