// A connection that skips the test server's time while a test waits for a result, a reply or a gate.
//
// Time must not skip once the thing that the test waits for has happened, or the test would find the clock at
// some unrelated timer. So each skip follows three checks: the server is idle, no wait is about to end, and no
// worker has sent a result since those checks began.

import { type Call, Connection, type Limit, post } from "../connection.ts";
import { LoomError } from "../errors.ts";
import { pause } from "../time.ts";

/** Most waits end sooner than this, and then cost no further call. */
const HEAD_START_MS = 20;
/** The pause when there is nothing to skip to. */
const IDLE_PAUSE_MS = 10;

interface Wait {
  isReady(): Promise<boolean>;
  fail(error: unknown): void;
  /** False until the server has been asked about this wait once, and so knows of it. */
  isKnown: boolean;
}

export interface ClockReading {
  now: number;
  moved: boolean;
}

export class TestConnection extends Connection {
  skipsTime = true;
  #closedBy: LoomError | undefined;
  readonly #closing = new AbortController();
  readonly #waits = new Set<Wait>();
  #isSkipping = false;
  #resultsInFlight = 0;
  #resultsSent = 0;
  /** Results wait for this, so that none is stored between the checks and the jump. */
  #jump: Promise<unknown> | undefined;

  /** Makes every call fail with `why`, now and from now on. */
  close(why: string): void {
    this.#closedBy ??= new LoomError("closed", why);
    this.#closing.abort();
  }

  clock(body: object): Promise<ClockReading> {
    // A skip may run a year of schedules, and a repeat would skip twice.
    const call = { ...post("/v1/test/clock", body), waitMs: Infinity, isUnrepeatable: true };
    return this.call(call, this.limit({}, Infinity));
  }

  override open(...parameters: Parameters<Connection["open"]>): ReturnType<Connection["open"]> {
    if (this.#closedBy) throw this.#closedBy;
    return super.open(...parameters);
  }

  override async call<T>(call: Call, limit: Limit): Promise<T> {
    if (!call.path.startsWith("/v1/tasks/complete")) return await super.call(call, limit);
    this.#resultsInFlight++;
    try {
      await this.#jump;
      return await super.call(call, limit);
    } finally {
      this.#resultsInFlight--;
      this.#resultsSent++;
    }
  }

  override waitFor<T>(work: Promise<T>, isReady: () => Promise<boolean>): Promise<T> {
    return new Promise((resolve, reject) => {
      const wait: Wait = { isReady, fail: reject, isKnown: false };
      this.#waits.add(wait);
      work.finally(() => this.#waits.delete(wait)).then(resolve, reject);
      if (!this.#isSkipping) void this.#skipWhileWaiting();
    });
  }

  async #skipWhileWaiting(): Promise<void> {
    this.#isSkipping = true;
    try {
      await pause(HEAD_START_MS, this.#closing.signal);
      while (this.#waits.size > 0 && !this.#closedBy) {
        if (!this.skipsTime || !(await this.#skipOnce())) await pause(IDLE_PAUSE_MS);
      }
    } catch (error) {
      for (const wait of this.#waits) wait.fail(error);
    } finally {
      this.#isSkipping = false;
    }
  }

  /** Returns false if the caller should pause before it tries again. */
  async #skipOnce(): Promise<boolean> {
    const waits = [...this.#waits];
    // A wait that the server refuses is about to end with that refusal.
    const isReady = (wait: Wait): Promise<boolean> => wait.isReady().catch(() => true);
    for (const wait of waits.filter(({ isKnown }) => !isKnown)) {
      if (await isReady(wait)) return false;
      wait.isKnown = true;
    }
    const resultsSent = this.#resultsSent;
    await this.clock({ advance: "0ms" });
    for (const wait of waits) {
      if (!this.#waits.has(wait) || (await isReady(wait))) return false;
    }
    const hasSameWaits = waits.length === this.#waits.size && waits.every((wait) => this.#waits.has(wait));
    if (!hasSameWaits || !this.skipsTime || this.#resultsInFlight > 0) return false;
    if (resultsSent !== this.#resultsSent) return true;

    const jump = this.clock({ next: true });
    this.#jump = jump.catch(() => {});
    return (await jump).moved;
  }
}
