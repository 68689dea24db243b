// A tool's context and its event loop. Unlike a flow's loop, this loop uses real time and the network.

import type { ToolContext } from "loom";
import { fromWire } from "./failure.ts";
import { runImmediates } from "./immediates.ts";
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

export interface ToolLoop extends EventLoop {
  /** Waits until the host takes some of `bytes`, and gives the result of `__loom.httpWrite`. */
  writeRequest(id: number, bytes: Uint8Array): Promise<number | null>;
}

export function isToolLoop(loop: EventLoop): loop is ToolLoop {
  return "writeRequest" in loop;
}

/** The reads, or the writes, that are waiting for the host. */
class Waiters<T> {
  /** Maps a request's id to a function that tries its call again, and returns true if that settled it. */
  readonly #retries = new Map<number, () => boolean>();

  get ids(): number[] {
    return [...this.#retries.keys()];
  }

  /** Repeats `call` on each tick until it throws a `WireFailure` or returns something other than `undefined`. */
  add(id: number, call: () => T | undefined): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#retries.set(id, () => {
        try {
          const result = call();
          if (result === undefined) return false;
          resolve(result);
        } catch (failure) {
          reject(fromWire(failure as WireFailure));
        }
        return true;
      });
    });
  }

  /** Settles the first call that can make progress. Returns false if there is no such call. */
  settleOne(): boolean {
    for (const [id, retry] of this.#retries) {
      if (retry()) return this.#retries.delete(id);
    }
    return false;
  }
}

export function toolLoop(): ToolLoop {
  /** Sorted so that the last timer is the next to fire. */
  const timers: Timer[] = [];
  const reads = new Waiters<ResponseHead | Uint8Array | null>();
  const writes = new Waiters<number | null>();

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

    readResponse: (id) => reads.add(id, () => __loom.httpRead(id)),

    writeRequest: (id, bytes) =>
      writes.add(id, () => {
        const written = __loom.httpWrite(id, bytes);
        return written === 0 ? undefined : (written ?? null);
      }),

    tick() {
      // One tick serves each source of events, so that a busy source does not starve the others.
      const hasRunImmediates = runImmediates();
      const hasWritten = writes.settleOne();
      const hasRead = reads.settleOne();
      while (timers.length && !timers.at(-1)?.fire) timers.pop();
      const nextTimer = timers.at(-1);
      const msUntilTimer = nextTimer && nextTimer.due - performance.now();
      if (msUntilTimer !== undefined && msUntilTimer <= 0) return timers.pop()?.fire?.();
      if (hasRunImmediates || hasWritten || hasRead) return;
      if (!nextTimer && reads.ids.length + writes.ids.length === 0) {
        throw new Error("the script awaits a promise that nothing can settle");
      }
      __loom.wait(reads.ids, writes.ids, msUntilTimer);
    },
  };
}
