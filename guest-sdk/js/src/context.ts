// A flow's context. The combinators are plain code over its operations; the host does not know them.

import type * as api from "loom";
import { Failure, isCancellation, supersede } from "./failure.ts";
import { Operation, Scope } from "./handles.ts";
import { NativePromise } from "./promises.ts";
import { Saga, undoAbandoned, unwindSagas } from "./saga.ts";
import { check, isStandard, toJsonSchema } from "./schema.ts";
import { surface } from "./surface.ts";
import { type StepOptions, type Target, nameOf, stepCall, task } from "./task.ts";
import { epochMillis, millis, millisIfAny } from "./time.ts";
import { checkName, encode, encodeIfAny, known } from "./values.ts";

export class Continuation {
  /** Made where the last one was, to be thrown if the flow completes instead. */
  static unreturned: Error | undefined;
  readonly input: string;

  constructor(input: string) {
    this.input = input;
    Continuation.unreturned = new Error("the flow did not return this; write `return ctx.continueAsNew(…)`");
  }
}

/** The index of the first to end, in either way. */
function first(promises: Promise<unknown>[]): Promise<number> {
  return new NativePromise((resolve) => {
    promises.forEach((promise, index) =>
      promise.then(
        () => resolve(index),
        () => resolve(index),
      ),
    );
  });
}

/** Calls that it made on an outer context could not be stopped with it. */
function scoped<T>(work: api.Branch<T>): (ctx: api.Context) => Promise<T> {
  if (typeof work === "function" && work.length > 0) return work;
  throw new TypeError(
    "give an operation, or a function that makes its calls on its own context: (ctx) => ctx.step(…)",
  );
}

/**
 * The host has checked an answer against the JSON form of `schema`, which has no refinements. An answer
 * that breaks one is refused here, and its gate opens again.
 */
async function acceptAnswer(
  gate: string,
  schema: api.StandardSchema,
  answer: unknown,
): Promise<{ value: unknown } | undefined> {
  const checked = await check(`the answer to \`${gate}\``, schema, "input", answer);
  if (checked.problem === undefined) return checked;
  __loom.emit("answer.refused", encode({ gate, reason: checked.problem }));
  __loom.print(`${checked.problem}; the gate is open again`);
  return undefined;
}

export class Context implements api.Context {
  readonly #scope: Scope;
  readonly #saga: Saga | undefined;

  constructor(scope = new Scope(), saga?: Saga) {
    this.#scope = scope;
    this.#saga = saga;
  }

  /** Runs a flow. A saga that is still running at its end, as after `Promise.all` fails, is undone. */
  async runFlow(run: (ctx: Context) => unknown): Promise<unknown> {
    let output: unknown;
    try {
      output = await run(this);
    } catch (error) {
      throw await unwindSagas([this.#scope], error);
    }
    if (this.#scope.sagas.size > 0) await undoAbandoned([this.#scope]);
    return output;
  }

  /** What the flow's `output` means to the host. */
  end(output: unknown): { completed: string } | { continued: string } {
    for (const { call } of this.#scope.members) {
      if (call.what && !call.isDetached)
        __loom.print(`the flow returned without awaiting ${call.what}, which is abandoned`);
    }
    if (output instanceof Continuation) return { continued: output.input };
    if (Continuation.unreturned) throw Continuation.unreturned;
    return { completed: encode(output) };
  }

  #inSaga(what: string): Saga {
    if (!this.#saga) throw new TypeError(`${what} needs the context that a saga gives: ctx.saga((ctx) => …)`);
    return this.#saga;
  }

  step<O>(tool: Target, input?: unknown, options?: StepOptions): Operation<O> {
    const [step, undo] = [task(tool, input, options), options?.undo];
    const call =
      options && "undo" in options
        ? this.#inSaga("`undo`").call(step, nameOf(undo as Target, "tool"))
        : stepCall(step);
    return new Operation(this.#scope, call);
  }

  onFailure(tool: Target, input?: unknown, options?: StepOptions): void {
    this.#inSaga("onFailure").compensators.push(task(tool, input, options));
  }

  child<O>(target: Target, input?: unknown, options?: api.ChildOptions): Operation<O> {
    const flow = nameOf(target, "flow");
    const { id = flow, detached = false, grants } = known("a child", options, ["id", "detached", "grants"]);
    const child = { id, flow, input: encode(input), detached, grants };
    return new Operation(this.#scope, {
      what: `the child \`${id}\``,
      isDetached: detached,
      open: () => __loom.spawn(child),
    });
  }

  gate<T>(on: string, options?: api.GateOptions): Operation<T> {
    const { timeout, view, correlationKey, answerSchema } = known("a gate", options, [
      "timeout",
      "view",
      "correlationKey",
      "answerSchema",
    ]);
    checkName("a gate's name", on);
    checkName("a correlation key", correlationKey ?? "");
    const jsonSchema = toJsonSchema(`the answerSchema of gate \`${on}\``, answerSchema, "input");
    const gate = { on, correlationKey, view: encodeIfAny(view), answerSchema: encodeIfAny(jsonSchema) };
    const timeoutMs = millisIfAny(timeout);
    const deadline = Date.now() + (timeoutMs ?? 0);
    const open = (): number => __loom.suspend({ ...gate, timeoutMs: timeoutMs && deadline - Date.now() });
    const accept = isStandard(answerSchema) ? acceptAnswer.bind(undefined, on, answerSchema) : undefined;
    return new Operation(this.#scope, { open, reopen: open, accept });
  }

  receive<T>(topic: string, options?: never): Operation<T> {
    if (options) throw new TypeError("receive takes no options; for a time limit, use ctx.timeout");
    checkName("a topic", topic);
    const open = (): number => __loom.receive(topic);
    return new Operation(this.#scope, { open, reopen: open, consumes: true });
  }

  sleep(duration: api.Duration): Operation<void> {
    const ms = millis(duration);
    return this.#timer(Date.now() + ms, () => __loom.sleep(ms));
  }

  sleepUntil(time: api.Time): Operation<void> {
    return this.#timer(epochMillis(time));
  }

  #timer(deadline: number, open?: () => number): Operation<void> {
    const reopen = (): number => __loom.sleepUntil(deadline);
    return new Operation(this.#scope, { open: open ?? reopen, reopen });
  }

  decide<T>(id: string, choice: T, details?: unknown): api.Json<T> {
    return __loom.parseJson(__loom.decide(id, encode(choice), encodeIfAny(details))) as api.Json<T>;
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
  #start<T>(branch: api.Branch<T>): { ended: Promise<T>; scope?: Scope; abandon(): void } {
    if (branch instanceof Operation) return { ended: branch, abandon: () => branch.abandon() };
    const scope = new Scope(this.#scope);
    return {
      ended: Promise.try(scoped(branch), new Context(scope, this.#saga)),
      scope,
      abandon: () => scope.abandon(),
    };
  }

  async select<B extends Record<string, api.Branch<unknown>>>(branches: B): Promise<api.Winner<B>> {
    const started = Object.entries(branches).map(([name, branch]) => ({ name, ...this.#start(branch) }));
    if (started.length === 0) throw new TypeError("select needs at least one branch");
    const winner = started[await first(started.map((branch) => branch.ended))];
    const losers = started.filter((branch) => branch !== winner);
    for (const loser of losers) loser.abandon();
    const withSagas = losers.flatMap(({ scope }) => (scope?.sagas.size ? [scope] : []));
    if (withSagas.length > 0) await undoAbandoned(withSagas);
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
    throw work.scope?.sagas.size ? await unwindSagas([work.scope], failure) : failure;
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

  async saga<T>(body: (ctx: api.Context) => Promise<T>): Promise<T> {
    const saga = new Saga(this.#scope);
    try {
      const result = await scoped(body)(new Context(saga.scope, saga));
      // One that has lost a `select` is undone, even if its body needed nothing more to end.
      if (!saga.scope.isAbandoned) saga.end();
      return result;
    } catch (error) {
      throw await unwindSagas([saga.scope], error);
    }
  }

  surface(name = "ui"): api.Surface {
    return surface(name);
  }
}
