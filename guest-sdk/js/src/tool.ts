// A tool's context, and its event loop over real time and the network.

import type { ToolContext } from "loom";
import { fromWire } from "./failure.ts";
import type { Loop } from "./loop.ts";
import { encode } from "./values.ts";

export const toolContext: ToolContext = {
  get attempt() {
    return __loom.attempt();
  },
  emit: (type, payload) => __loom.toolEmit(type, encode(payload)),
  progress: (delta) => __loom.progress(delta),
  reportUsage: (tokens, costUsd) => __loom.toolEmit("loom.usage", encode({ tokens, costUsd })),
  readFile: (path) => __loom.readFile(path),
  writeFile: (path, contents) =>
    __loom.writeFile(path, typeof contents === "string" ? __loom.encodeText(contents) : contents),
  readDir: (path) => __loom.readDir(path).toSorted(),
};

export function toolLoop(): Loop {
  /** The next one due is last. */
  const timers: { due: number; fire?: () => void }[] = [];
  const readers = new Map<number, PromiseWithResolvers<ResponseHead | Uint8Array | null>>();

  function deliver(): boolean {
    for (const [id, reader] of readers) {
      try {
        const arrived = __loom.take(id);
        if (arrived === undefined) continue;
        reader.resolve(arrived);
      } catch (failure) {
        reader.reject(fromWire(failure as WireFailure));
      }
      return readers.delete(id);
    }
    return false;
  }

  return {
    setTimer(ms, fire) {
      const timer: (typeof timers)[number] = { due: performance.now() + ms, fire };
      let [low, high] = [0, timers.length];
      while (low < high) {
        const middle = (low + high) >> 1;
        if (timers[middle].due > timer.due) low = middle + 1;
        else high = middle;
      }
      timers.splice(low, 0, timer);
      return () => delete timer.fire;
    },

    take(id) {
      const reader = Promise.withResolvers<ResponseHead | Uint8Array | null>();
      readers.set(id, reader);
      return reader.promise;
    },

    turn() {
      while (timers.length && !timers.at(-1)?.fire) timers.pop();
      const next = timers.at(-1);
      const left = next && next.due - performance.now();
      // Both have a turn, so that neither a fast stream nor a busy timer starves the other.
      const hasDelivered = deliver();
      if (left !== undefined && left <= 0) return timers.pop()?.fire?.();
      if (hasDelivered) return;
      if (!next && readers.size === 0) throw new Error("it awaits a promise that nothing can settle");
      __loom.wait([...readers.keys()], left);
    },
  };
}
