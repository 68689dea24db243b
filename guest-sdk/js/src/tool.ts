// A tool's context and its event loop. Unlike a flow's loop, this loop uses real time and the network.

import type { ToolContext } from "loom";
import { fromWire } from "./failure.ts";
import { runImmediates } from "./immediates.ts";
import { type EventLoop, pendingWrites } from "./loop.ts";
import { encode } from "./values.ts";

export const toolContext: ToolContext = {
  get attempt() {
    return __loom.attempt();
  },
  get signal() {
    // A script that never spells `signal` has no such module, and gets here only by copying or printing the context.
    return __loom.signal?.() as AbortSignal;
  },
  emit: (type, payload) => __loom.toolEmit(type, encode(payload)),
  progress: (delta) => __loom.progress(delta),
  reportUsage: (tokens, costUsd) => __loom.toolEmit("loom.usage", encode({ tokens, costUsd })),
  readFile: (path) => __loom.readFile(path),
  writeFile: (path, contents) =>
    __loom.writeFile(path, typeof contents === "string" ? __loom.encodeText(contents) : contents),
  readDir: (path) => __loom.readDir(path).toSorted(),
};

/** Keeps the tool running until `write` has settled, even if nothing awaits it. */
export function endOnlyAfter(write: Promise<unknown>): void {
  const forget = (): boolean => pendingWrites.delete(write);
  pendingWrites.add(write);
  write.then(forget, forget);
}

interface Timer {
  due: number;
  /** Of two timers that are due together, the one with the lower number fires first. */
  number: number;
  /** Deleted when the timer is stopped. */
  fire?: () => void;
}

function isEarlier(a: Timer, b: Timer): boolean {
  return a.due === b.due ? a.number < b.number : a.due < b.due;
}

/** The timers, as a binary heap. A sorted array would move every timer whenever a later timer is added. */
class Timers {
  readonly #heap: Timer[] = [];
  #count = 0;

  add(due: number, fire: () => void): Timer {
    const heap = this.#heap;
    const timer = { due, number: this.#count++, fire };
    let index = heap.length;
    while (index > 0) {
      const parent = (index - 1) >> 1;
      if (!isEarlier(timer, heap[parent])) break;
      heap[index] = heap[parent];
      index = parent;
    }
    heap[index] = timer;
    return timer;
  }

  /** Returns the earliest timer that has not been stopped. */
  first(): Timer | undefined {
    while (this.#heap.length > 0 && !this.#heap[0].fire) this.removeFirst();
    return this.#heap[0];
  }

  removeFirst(): void {
    const heap = this.#heap;
    const last = heap.pop()!;
    if (heap.length === 0) return;
    let index = 0;
    for (let child = 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && isEarlier(heap[child + 1], heap[child])) child++;
      if (!isEarlier(heap[child], last)) break;
      heap[index] = heap[child];
      index = child;
    }
    heap[index] = last;
  }
}

/** Work that repeats while a tool waits for other things. */
interface Poll {
  intervalMs: number;
  run(): void;
  /** True if `run` could settle a promise, so that a tool with nothing else to wait for is not stuck. */
  isAwaited(): boolean;
}

export interface ToolLoop extends EventLoop {
  /** Starts the loop's one poll. */
  setPoll(poll: Poll): void;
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
  const timers = new Timers();
  const reads = new Waiters<ResponseHead | Uint8Array | null>();
  const writes = new Waiters<number | null>();
  let poll: Poll | undefined;
  let pollDue = 0;

  return {
    setPoll(given) {
      poll = given;
      pollDue = performance.now() + given.intervalMs;
    },

    setTimer(ms, fire) {
      const timer = timers.add(performance.now() + ms, fire);
      return () => delete timer.fire;
    },

    readResponse: (id) => reads.add(id, () => __loom.httpRead(id)),

    writeRequest: (id, bytes) =>
      writes.add(id, () => {
        const written = __loom.httpWrite(id, bytes);
        return written === 0 ? undefined : (written ?? null);
      }),

    tick() {
      const msUntilPoll = poll && pollDue - performance.now();
      if (poll && msUntilPoll! <= 0) {
        pollDue = performance.now() + poll.intervalMs;
        return poll.run();
      }
      // One tick serves each source of events, so that a busy source does not starve the others.
      const hasRunImmediates = runImmediates();
      const hasWritten = writes.settleOne();
      const hasRead = reads.settleOne();
      const nextTimer = timers.first();
      const msUntilTimer = nextTimer && nextTimer.due - performance.now();
      if (msUntilTimer !== undefined && msUntilTimer <= 0) {
        timers.removeFirst();
        return nextTimer?.fire?.();
      }
      if (hasRunImmediates || hasWritten || hasRead) return;
      if (!nextTimer && reads.ids.length + writes.ids.length === 0 && !poll?.isAwaited()) {
        throw new Error("the script awaits a promise that nothing can settle");
      }
      const timeoutMs =
        msUntilPoll === undefined ? msUntilTimer : Math.min(msUntilPoll, msUntilTimer ?? Infinity);
      __loom.wait(reads.ids, writes.ids, timeoutMs);
    },
  };
}
