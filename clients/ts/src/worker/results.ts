// Sends results to the server in batches.
//
// A result never waits for a timer. It goes out at the end of the current turn of the event loop, with the
// others of that turn. Batches grow only while earlier ones are still in flight.

import type { Connection, Limit } from "../connection.ts";
import { LoomError } from "../errors.ts";
import { pause } from "../time.ts";
import { isOutage } from "./outage.ts";

const MAX_BATCH_RESULTS = 1000;
/** The server allows 64 KiB beyond its payload limit. A larger result goes alone. */
const MAX_BATCH_LENGTH = 60_000;
/** A second batch may overtake a slow one. More would only make the batches smaller. */
const MAX_IN_FLIGHT = 2;
/** The pause before a result is sent again, if the server was too busy to store that one result. */
const BUSY_PAUSE_MS = 500;

interface Entry {
  json: string;
  /** True if an earlier try may have stored this result. */
  isRepeat: boolean;
  resolve(): void;
  reject(error: unknown): void;
}

interface BatchResponse {
  results: { error?: { code: string; message: string } }[];
}

export class ResultQueue {
  readonly #connection: Connection;
  readonly #onOutage: (error: LoomError) => boolean;
  #waiting: Entry[] = [];
  #inFlight = 0;
  #isFlushDue = false;

  /** `onOutage` is called each time the server has been out of reach for long. It says whether to go on. */
  constructor(connection: Connection, onOutage: (error: LoomError) => boolean) {
    this.#connection = connection;
    this.#onOutage = onOutage;
  }

  /** Resolves once the result is on disk. It rejects with the server's refusal. */
  deliver(json: string): Promise<void> {
    return new Promise((resolve, reject) => this.#add({ json, isRepeat: false, resolve, reject }));
  }

  #add(entry: Entry): void {
    this.#waiting.push(entry);
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    setImmediate(() => {
      this.#isFlushDue = false;
      this.#flush();
    });
  }

  #flush(): void {
    while (this.#waiting.length > 0 && this.#inFlight < MAX_IN_FLIGHT) {
      this.#inFlight++;
      void this.#send(this.#takeBatch()).then(() => {
        this.#inFlight--;
        this.#flush();
      });
    }
  }

  #takeBatch(): Entry[] {
    let count = 0;
    let length = 0;
    for (const { json } of this.#waiting) {
      length += json.length;
      if (count > 0 && (count === MAX_BATCH_RESULTS || length > MAX_BATCH_LENGTH)) break;
      count++;
    }
    return this.#waiting.splice(0, count);
  }

  async #send(batch: Entry[]): Promise<void> {
    const body = `{"results":[${batch.map((entry) => entry.json).join(",")}]}`;
    const markAsRepeats = (): void => batch.forEach((entry) => (entry.isRepeat = true));
    for (;;) {
      const limit: Limit = this.#connection.limit();
      try {
        const call = {
          method: "POST",
          path: "/v1/tasks/complete-many",
          body,
          onRepeat: markAsRepeats,
        } as const;
        const { results } = await this.#connection.call<BatchResponse>(call, limit);
        batch.forEach((entry, index) => this.#settle(entry, results[index]?.error));
        return;
      } catch (error) {
        if (isOutage(error) && this.#onOutage(error)) {
          if (error.mayHaveTakenEffect) markAsRepeats();
          await pause(BUSY_PAUSE_MS);
        } else if (batch.length > 1 && isBadValue(error)) {
          // One result may have spoilt the batch, and the others must not fail with it.
          await Promise.all(batch.map((entry) => this.#send([entry])));
          return;
        } else {
          // Once the worker has given up on the server, each waiting batch would only use up another timeout.
          const abandoned = isOutage(error) ? this.#waiting.splice(0) : [];
          for (const entry of [...batch, ...abandoned]) entry.reject(error);
          return;
        }
      }
    }
  }

  #settle(entry: Entry, refusal: { code: string; message: string } | undefined): void {
    if (!refusal || (refusal.code === "conflict" && entry.isRepeat)) return entry.resolve();
    const error = new LoomError(refusal.code, refusal.message);
    if ((refusal.code === "unavailable" || refusal.code === "too-many") && this.#onOutage(error)) {
      setTimeout(() => this.#add({ ...entry, isRepeat: true }), BUSY_PAUSE_MS);
    } else {
      entry.reject(error);
    }
  }
}

/** True if the server, or a proxy before it, refused a result because of what the result holds. */
export function isBadValue(error: unknown): error is LoomError {
  return (
    error instanceof LoomError &&
    (error.code === "invalid" || error.code === "too-large" || error.status === 413)
  );
}
