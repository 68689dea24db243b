// In a flow each of these timers is durable.

import { loop } from "../loop.ts";

type Callback = (...values: unknown[]) => void;

const stops = new Map<number, () => void>();
let lastId = 0;

function start(id: number, callback: Callback, delay: unknown, fire: () => void): number {
  // As on the web, the delay may be missing or text. The web would not wait at all for the values refused here.
  const isNumeral = typeof delay === "string" && delay.trim() !== "";
  const ms = isNumeral ? Number(delay) : (delay ?? 0);
  if (typeof callback !== "function" || typeof ms !== "number" || !Number.isFinite(ms)) {
    throw new TypeError(
      "a timer takes a function and milliseconds; in a flow, await ctx.sleep(duration) is simpler",
    );
  }
  const fired = (): void => {
    stops.delete(id);
    fire();
  };
  stops.set(id, loop.setTimer(Math.max(0, Math.ceil(ms)), fired, callback));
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
