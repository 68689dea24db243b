// The client's token, which is either fixed or comes from a function that can renew it.

import { LoomError } from "./errors.ts";
import { MAX_TIMER_MS, pause } from "./time.ts";

/** A token, or a function that returns one. The client calls the function again when the server refuses its token. */
export type TokenSource = string | (() => string | Promise<string>);

function toHeader(token: string | undefined): string | undefined {
  const text = token?.trim();
  if (!text) return undefined;
  if (!/^[ -~]+$/.test(text)) throw new TypeError("the token must be one line of ASCII text");
  return `Bearer ${text}`;
}

export class Credentials {
  #header: string | undefined;
  readonly #source: (() => string | Promise<string>) | undefined;
  #isStale = false;
  /** Concurrent calls share one renewal. */
  #renewal: Promise<void> | undefined;

  constructor(source: TokenSource | undefined) {
    if (typeof source === "function") {
      this.#source = source;
      this.#isStale = true;
    } else {
      this.#header = toHeader(source);
    }
  }

  /** The value of the `Authorization` header. */
  get header(): string | undefined {
    return this.#header;
  }

  /** True if `renew` must come before the next request. */
  get isStale(): boolean {
    return this.#isStale;
  }

  /** Notes that the server has refused `header`. Returns false if there is no way to get another token. */
  discard(header: string | undefined): boolean {
    if (!this.#source) return false;
    if (header === this.#header) this.#isStale = true;
    return true;
  }

  /** Gets a new token. It throws whatever the application's function throws. */
  async renew(deadline: number, signal: AbortSignal | undefined): Promise<void> {
    const renewal = (this.#renewal ??= this.#fetch());
    const finished = new AbortController();
    const stop = signal ? AbortSignal.any([signal, finished.signal]) : finished.signal;
    try {
      const late = pause(Math.min(deadline - performance.now(), MAX_TIMER_MS), stop).then(() => true);
      if (await Promise.race([renewal, late])) {
        signal?.throwIfAborted();
        throw new LoomError("timeout", "timed out: the `token` function has not returned");
      }
    } finally {
      finished.abort();
      // A function that has failed or hangs is called again by the next call.
      if (this.#renewal === renewal) this.#renewal = undefined;
    }
  }

  async #fetch(): Promise<void> {
    const token: unknown = await this.#source?.();
    if (typeof token !== "string") throw new TypeError("the `token` function must return text");
    this.#header = toHeader(token);
    this.#isStale = false;
  }
}
