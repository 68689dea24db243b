// A flow's context. The combinators are plain code over its operations; the host does not know them.

import type * as api from "loom";
import { Failure, isCancellation, supersede } from "./failure.ts";
import { Operation, Scope } from "./handles.ts";
import { saga } from "./saga.ts";
import { type Target, nameOf, task } from "./task.ts";
import { encode, encodeIfAny, millis, millisIfAny } from "./values.ts";

export class Continuation {
  readonly input: string;

  constructor(input: string) {
    this.input = input;
  }
}

/** The index of the first to end, in either way. */
function first(promises: Promise<unknown>[]): Promise<number> {
  return new Promise((resolve) => {
    promises.forEach((promise, index) =>
      promise.then(
        () => resolve(index),
        () => resolve(index),
      ),
    );
  });
}

export class Context implements api.Context {
  readonly #scope = new Scope();

  step<O>(tool: Target, input?: unknown, options?: api.StepOptions): Operation<O> {
    return this.#execute(task(tool, input, options));
  }

  #execute<O>(step: WireTask): Operation<O> {
    return new Operation(this.#scope, { what: `the step \`${step.id}\``, open: () => __loom.execute(step) });
  }

  child<O>(
    target: Target,
    input?: unknown,
    { id, detached = false, grants }: api.ChildOptions = {},
  ): Operation<O> {
    const flow = nameOf(target, "flow");
    const child = { id: id ?? flow, flow, input: encode(input), detached, grants };
    return new Operation(this.#scope, { what: `the child \`${child.id}\``, open: () => __loom.spawn(child) });
  }

  gate<T>(on: string, { timeout, view, correlationKey, answerSchema }: api.GateOptions = {}): Operation<T> {
    const gate = { on, correlationKey, view: encodeIfAny(view), answerSchema: encodeIfAny(answerSchema) };
    const timeoutMs = millisIfAny(timeout);
    const deadline = Date.now() + (timeoutMs ?? 0);
    const open = (): number => __loom.suspend({ ...gate, timeoutMs: timeoutMs && deadline - Date.now() });
    return new Operation(this.#scope, { what: "the gate", open, reopen: open });
  }

  receive<T>(topic: string): Operation<T> {
    const open = (): number => __loom.receive(topic);
    return new Operation(this.#scope, { what: "the receive", open, reopen: open, consumes: true });
  }

  sleep(duration: api.Duration): Operation<void> {
    const ms = millis(duration);
    return this.#timer(Date.now() + ms, () => __loom.sleep(ms));
  }

  sleepUntil(time: Date | number): Operation<void> {
    if (Number.isNaN(Number(time)))
      throw new TypeError(`${time} is not a time; give a Date, or its milliseconds`);
    return this.#timer(Math.ceil(Number(time)));
  }

  #timer(deadline: number, open?: () => number): Operation<void> {
    const reopen = (): number => __loom.sleepUntil(deadline);
    return new Operation(this.#scope, { what: "the timer", open: open ?? reopen, reopen });
  }

  decide<T>(id: string, choice: T, details?: unknown): T {
    return __loom.parseJson(__loom.decide(id, encode(choice), encodeIfAny(details))) as T;
  }

  emit(type: string, payload?: unknown): void {
    __loom.emit(type, encode(payload));
  }

  patched(id: string): boolean {
    return __loom.patched(id);
  }

  get executionId(): string {
    return __loom.executionId();
  }

  continueAsNew(input?: unknown): api.Continuation {
    return new Continuation(encode(input)) as unknown as api.Continuation;
  }

  /** Starts a branch, in a scope of its own if it is a function. */
  #start<T>(branch: api.Branch<T>): { ended: Promise<T>; abandon(): void } {
    if (branch instanceof Operation) return { ended: branch, abandon: () => branch.abandon() };
    if (typeof branch !== "function") {
      throw new TypeError(
        "a plain promise cannot be abandoned; give an operation, or a function: (ctx) => work(ctx)",
      );
    }
    const [inner, { members }] = [new Context(), this.#scope];
    inner.#scope.isAbandoned = this.#scope.isAbandoned;
    members.add(inner.#scope);
    const ended = Promise.try(branch, inner);
    // Work that it leaves behind still belongs to this scope.
    const forget = (): unknown => inner.#scope.members.size || members.delete(inner.#scope);
    ended.then(forget, forget);
    return { ended, abandon: () => (inner.#scope.abandon(), forget()) };
  }

  async select<B extends Record<string, api.Branch<unknown>>>(branches: B): Promise<api.Winner<B>> {
    const started = Object.entries(branches).map(([name, branch]) => ({ name, ...this.#start(branch) }));
    if (started.length === 0) throw new TypeError("select needs at least one branch");
    const winner = started[await first(started.map((branch) => branch.ended))];
    for (const branch of started) if (branch !== winner) branch.abandon();
    return { name: winner.name, value: await winner.ended } as api.Winner<B>;
  }

  async timeout<T>(duration: api.Duration, branch: api.Branch<T>): Promise<T> {
    const ms = millis(duration);
    const work = this.#start(branch);
    const timer = this.sleep(ms);
    if ((await first([work.ended, timer])) === 0) {
      timer.abandon();
      return work.ended;
    }
    const failure = await timer.then(
      () => Failure.permanent("loom.timeout", `timed out after ${ms} ms`),
      (error: unknown) => error,
    );
    // The work's own waits were cancelled with the timer. Let it see that, and clean up.
    if (isCancellation(failure))
      await work.ended.catch((error: unknown) => Promise.reject(supersede(error, failure)));
    else work.abandon();
    throw failure;
  }

  async parallel<I, T>(
    limit: number,
    items: Iterable<I>,
    work: (item: I, index: number) => Promise<T>,
  ): Promise<T[]> {
    if (!(limit >= 1)) throw new RangeError("parallel needs a limit of at least 1");
    const waiting = [...items];
    const results: T[] = [];
    let next = 0;
    const errors: unknown[] = [];
    const lane = async (): Promise<void> => {
      while (errors.length === 0 && next < waiting.length) {
        const index = next++;
        try {
          results[index] = await work(waiting[index], index);
        } catch (error) {
          errors.push(error);
        }
      }
    };
    results.length = waiting.length;
    await Promise.all(Array.from({ length: Math.min(limit, waiting.length) }, lane));
    if (errors.length) throw errors.reduce(supersede);
    return results;
  }

  saga<T>(body: (saga: api.Saga) => Promise<T>): Promise<T> {
    return saga((step) => this.#execute(step), body);
  }
}
