// A tool's context and its event loop. Unlike a flow's loop, this loop uses real time and the network.

import type { ToolContext } from "loom";
import { fromWire } from "./failure.ts";
import type { EventLoop } from "./loop.ts";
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

interface Timer {
  due: number;
  /** Deleted when the timer is stopped. */
  fire?: () => void;
}

export function toolLoop(): EventLoop {
  /** Sorted so that the last timer is the next to fire. */
  const timers: Timer[] = [];
  /** The reads that are waiting for a part of a response, by the id of their request. */
  const reads = new Map<number, PromiseWithResolvers<ResponseHead | Uint8Array | null>>();

  /** Settles the first read whose data or failure has arrived. Returns false if there is no such read. */
  function settleOneRead(): boolean {
    for (const [id, read] of reads) {
      try {
        const part = __loom.httpRead(id);
        if (part === undefined) continue;
        read.resolve(part);
      } catch (failure) {
        read.reject(fromWire(failure as WireFailure));
      }
      reads.delete(id);
      return true;
    }
    return false;
  }

  return {
    setTimer(ms, fire) {
      const timer: Timer = { due: performance.now() + ms, fire };
      let low = 0;
      let high = timers.length;
      while (low < high) {
        const middle = (low + high) >> 1;
        if (timers[middle].due > timer.due) low = middle + 1;
        else high = middle;
      }
      timers.splice(low, 0, timer);
      return () => delete timer.fire;
    },

    readResponse(id) {
      const read = Promise.withResolvers<ResponseHead | Uint8Array | null>();
      reads.set(id, read);
      return read.promise;
    },

    tick() {
      while (timers.length && !timers.at(-1)?.fire) timers.pop();
      const nextTimer = timers.at(-1);
      const msUntilTimer = nextTimer && nextTimer.due - performance.now();
      // One tick serves both a read and a timer, so that neither a fast stream nor a busy timer starves the
      // other.
      const hasSettledRead = settleOneRead();
      if (msUntilTimer !== undefined && msUntilTimer <= 0) return timers.pop()?.fire?.();
      if (hasSettledRead) return;
      if (!nextTimer && reads.size === 0)
        throw new Error("the script awaits a promise that nothing can settle");
      __loom.wait([...reads.keys()], msUntilTimer);
    },
  };
}
