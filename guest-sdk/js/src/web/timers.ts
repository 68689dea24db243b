// `setTimeout` and `setInterval`. In a flow, these timers are durable.

import { currentLoop } from "../loop.ts";

type Callback = (...values: unknown[]) => void;

/** Maps the id of each running timer to the function that stops it. */
const stopFunctions = new Map<number, () => void>();
let lastId = 0;

function start(id: number, callback: Callback, delay: unknown, fire: () => void): number {
  // As on the web, the delay may be missing or may be text. The web treats any other invalid delay as
  // zero, but here it is an error.
  const isText = typeof delay === "string" && delay.trim() !== "";
  const ms = isText ? Number(delay) : (delay ?? 0);
  if (typeof callback !== "function" || typeof ms !== "number" || !Number.isFinite(ms)) {
    throw new TypeError(
      "a timer takes a function and milliseconds; in a flow, `await ctx.sleep(duration)` is simpler",
    );
  }
  const onFire = (): void => {
    stopFunctions.delete(id);
    fire();
  };
  stopFunctions.set(id, currentLoop.setTimer(Math.max(0, Math.ceil(ms)), onFire, callback));
  return id;
}

export function setTimeout(callback: Callback, delay?: unknown, ...values: unknown[]): number {
  return start(++lastId, callback, delay, () => callback(...values));
}

export function setInterval(callback: Callback, delay?: unknown, ...values: unknown[]): number {
  const id = ++lastId;
  const repeat = (): void => {
    start(id, callback, delay, repeat);
    callback(...values);
  };
  return start(id, callback, delay, repeat);
}

export function clearTimeout(id: number): void {
  stopFunctions.get(id)?.();
  stopFunctions.delete(id);
}

export const clearInterval: typeof clearTimeout = clearTimeout;
