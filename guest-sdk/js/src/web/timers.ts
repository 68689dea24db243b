// `setTimeout`, `setInterval` and `setImmediate`. In a flow, the first two are durable timers.
//
// As on Node, each returns an object, because packages call `unref` on it. A timeout also converts to a number.

import { immediates } from "../immediates.ts";
import { currentLoop } from "../loop.ts";
import { isToolLoop } from "../tool.ts";

type Callback = (...values: never[]) => unknown;

const USAGE = "a timer takes a function and milliseconds; in a flow, `await ctx.sleep(duration)` is simpler";

/** The timeouts that are running, by id. */
const running = new Map<number, Timeout>();
let lastId = 0;

function toDelay(delay: unknown): number {
  if (isToolLoop(currentLoop)) return Math.max(0, Math.ceil(Number(delay))) || 0;
  // The web treats an invalid delay as zero. In a flow that is an error, or a wait of days would end at once.
  const isText = typeof delay === "string" && delay.trim() !== "";
  const ms = isText ? Number(delay) : (delay ?? 0);
  if (typeof ms !== "number" || !(ms > -Infinity)) throw new TypeError(USAGE);
  return Math.max(0, Math.ceil(ms));
}

/** `ref` and `unref` change nothing, because a flow or tool ends when it returns, whatever timers it has. */
abstract class Handle {
  #hasRef = true;

  ref(): this {
    this.#hasRef = true;
    return this;
  }

  unref(): this {
    this.#hasRef = false;
    return this;
  }

  hasRef(): boolean {
    return this.#hasRef;
  }
}

export class Timeout extends Handle {
  readonly #id = ++lastId;
  readonly #callback: Callback;
  readonly #values: unknown[];
  readonly #ms: number;
  readonly #repeats: boolean;
  /** Stops the event loop's timer. It is `undefined` if there is no such timer. */
  #stop: (() => void) | undefined;
  #isClosed = false;

  constructor(callback: Callback, delay: unknown, values: unknown[], repeats: boolean) {
    if (typeof callback !== "function") throw new TypeError(USAGE);
    super();
    this.#callback = callback;
    this.#values = values;
    this.#ms = toDelay(delay);
    this.#repeats = repeats;
    this.refresh();
  }

  /** Starts the wait again, unless the timeout was cleared. */
  refresh(): this {
    if (this.#isClosed || this.#ms === Infinity) return this;
    this.#stop?.();
    this.#stop = currentLoop.setTimer(this.#ms, () => this.#fire(), this.#callback);
    running.set(this.#id, this);
    return this;
  }

  #fire(): void {
    this.#stop = undefined;
    if (this.#repeats) this.refresh();
    else running.delete(this.#id);
    Reflect.apply(this.#callback, this, this.#values);
  }

  close(): this {
    this.#stop?.();
    this.#stop = undefined;
    this.#isClosed = true;
    running.delete(this.#id);
    return this;
  }

  toJSON(): number {
    return this.#id;
  }

  [Symbol.toPrimitive](): number {
    return this.#id;
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

export class Immediate extends Handle {
  readonly #run: () => void;

  constructor(callback: Callback, values: unknown[]) {
    if (typeof callback !== "function") throw new TypeError("an immediate takes a function");
    super();
    this.#run = () => Reflect.apply(callback, this, values);
    immediates.add(this.#run);
  }

  [Symbol.dispose](): void {
    immediates.delete(this.#run);
  }
}

export function setTimeout(callback: Callback, delay?: unknown, ...values: unknown[]): Timeout {
  return new Timeout(callback, delay, values, false);
}

export function setInterval(callback: Callback, delay?: unknown, ...values: unknown[]): Timeout {
  return new Timeout(callback, delay, values, true);
}

export function setImmediate(callback: Callback, ...values: unknown[]): Immediate {
  return new Immediate(callback, values);
}

export function clearTimeout(timeout: unknown): void {
  if (timeout instanceof Timeout) timeout.close();
  else if (typeof timeout === "number" || typeof timeout === "string") running.get(Number(timeout))?.close();
}

export function clearInterval(interval: unknown): void {
  clearTimeout(interval);
}

export function clearImmediate(immediate: unknown): void {
  if (immediate instanceof Immediate) immediate[Symbol.dispose]();
}

// `promisify` of `node:util` looks for this key, because these functions take their callback first.
const PROMISIFY = Symbol.for("nodejs.util.promisify.custom");
Object.defineProperty(setTimeout, PROMISIFY, {
  value: (delay: unknown, value: unknown) => new Promise((resolve) => setTimeout(resolve, delay, value)),
  configurable: true,
});
Object.defineProperty(setImmediate, PROMISIFY, {
  value: (value: unknown) => new Promise((resolve) => setImmediate(resolve, value)),
  configurable: true,
});
