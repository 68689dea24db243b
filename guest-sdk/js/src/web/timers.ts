// In a flow each of these timers is durable.

import { loop } from "../loop.ts";

type Callback = (...values: unknown[]) => void;

const stops = new Map<number, () => void>();
let lastId = 0;

function start(id: number, callback: Callback, delay: unknown, fire: () => void): number {
  // The web would wait for no time at all.
  if (typeof callback !== "function" || Number.isNaN(Number(delay ?? 0))) {
    throw new TypeError(
      "a timer takes a function and milliseconds; in a flow, await ctx.sleep(duration) is simpler",
    );
  }
  const fired = (): void => {
    stops.delete(id);
    fire();
  };
  stops.set(id, loop.setTimer(Math.max(0, Math.ceil(Number(delay ?? 0))), fired));
  return id;
}

export function setTimeout(callback: Callback, delay?: unknown, ...values: unknown[]): number {
  return start(++lastId, callback, delay, () => callback(...values));
}

export function setInterval(callback: Callback, delay?: unknown, ...values: unknown[]): number {
  const id = ++lastId;
  const again = (): void => {
    start(id, callback, delay, again);
    callback(...values);
  };
  return start(id, callback, delay, again);
}

export function clearTimeout(id: number): void {
  stops.get(id)?.();
  stops.delete(id);
}

export const clearInterval: typeof clearTimeout = clearTimeout;
