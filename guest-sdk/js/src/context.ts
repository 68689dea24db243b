// A flow's context.
//
// `select`, `timeout`, `parallel` and `saga` are ordinary code on top of operations. The host knows
// nothing about them.

import type * as api from "loom";
import { callTask, entityProxy, publishTask } from "./calls.ts";
import { conditionCall } from "./conditions.ts";
import { messageParser } from "./declarations.ts";
import { Failure, fromWire, isCancellation, keepFirstError } from "./failure.ts";
import { Operation, Scope, receivedCancellation } from "./operations.ts";
import { NativePromise } from "./promises.ts";
import { finishRequests, hasHandlers, refuseInEntity, register, watchForRequests } from "./requests.ts";
import { Saga, undoAbandonedSagas, unwindSagas } from "./saga.ts";
import { isStandardSchema, toJsonSchema, validate } from "./schema.ts";
import { surface } from "./surface.ts";
import { type Callee, type StepOptions, makeTask, nameOf, stepCall } from "./task.ts";
import { epochMillis, millis, millisIfAny } from "./time.ts";
import { checkName, checkOptions, encode, encodeIfAny } from "./values.ts";

export class Continuation {
  /**
   * Thrown if the flow calls `continueAsNew` but returns something else. The error is created in advance,
   * so that its stack trace points at the latest such call.
   */
  static notReturnedError: Error | undefined;
  readonly #value: unknown;
  input: string;

  constructor(value: unknown) {
    this.#value = value;
    this.input = encode(value);
    Continuation.notReturnedError = new Error(
      "the flow did not return the result of continueAsNew; write `return ctx.continueAsNew(…)`",
    );
  }

  /** Encodes the input again, to include what handlers have changed since `continueAsNew` was called. */
  refresh(): void {
    this.input = encode(this.#value);
  }

  /** Throws if this is used as a value, such as a handler's reply. The mistake then fails only that use. */
  toJSON(): never {
    Continuation.notReturnedError = undefined;
    throw new TypeError("only the flow's own function can return the result of continueAsNew");
  }
}

/** Warns of each step or child that `subject` has left open in `scope`. */
export function warnOfOpenWork(scope: Scope, subject: string): void {
  for (const { call } of scope.operations) {
    if (call.label && !call.isDetached) {
      __loom.print(`${subject} returned without awaiting ${call.label}, which is abandoned`);
    }
  }
}

/** Resolves to the index of the first promise that is fulfilled or rejected. */
function firstSettled(promises: Promise<unknown>[]): Promise<number> {
  return new NativePromise((resolve) => {
    promises.forEach((promise, index) =>
      promise.then(
        () => resolve(index),
        () => resolve(index),
      ),
    );
  });
}

/**
 * Refuses `work` unless it is a function that takes a context. A function with no parameter must be
 * using an outer context, and abandoning the function would not stop those calls.
 */
function requireOwnContext<T>(work: api.Branch<T>): (ctx: api.Context) => Promise<T> {
  if (typeof work === "function" && work.length > 0) return work;
  throw new TypeError(
    "give an operation, or a function that makes its calls on its own context: (ctx) => ctx.step(…)",
  );
}

/**
 * Parses a gate's answer with `schema`. The host has checked the answer only against the JSON Schema,
 * which has no refinements. If the answer breaks a refinement, this gives `undefined`, and the gate opens
 * again.
 */
async function acceptAnswer(
  gate: string,
  schema: api.StandardSchema,
  answer: unknown,
): Promise<{ value: unknown } | undefined> {
  const checked = await validate(`the answer to \`${gate}\``, schema, "input", answer);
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

  /**
   * Runs a flow, and waits for its running handlers. Then undoes any saga that is still running, as can happen
   * when `Promise.all` fails.
   */
  async runFlow(run: (ctx: Context) => unknown): Promise<unknown> {
    let output: unknown;
    try {
      output = await run(this);
    } catch (error) {
      const handlers = finishRequests();
      if (handlers) await handlers;
      throw await unwindSagas([this.#scope], error);
    }
    const handlers = finishRequests();
    if (handlers) await handlers;
    if (this.#scope.sagas.size > 0) await undoAbandonedSagas([this.#scope]);
    return output;
  }

  /**
   * Tells the host how the flow ended, given what it returned. Warns of each step or child that is still
   * open.
   */
  toEnding(output: unknown): { completed: string } | { continued: string } {
    warnOfOpenWork(this.#scope, "the flow");
    if (output instanceof Continuation) {
      if (hasHandlers()) output.refresh();
      return { continued: output.input };
    }
    if (Continuation.notReturnedError) throw Continuation.notReturnedError;
    return { completed: encode(output) };
  }

  #requireSaga(feature: string): Saga {
    if (!this.#saga) {
      throw new TypeError(`${feature} needs the context that a saga gives: ctx.saga((ctx) => …)`);
    }
    return this.#saga;
  }

  step<O>(tool: Callee, input?: unknown, options?: StepOptions): Operation<O> {
    const task = makeTask(tool, input, options);
    const call =
      options && "undo" in options
        ? this.#requireSaga("`undo`").undoableCall(task, nameOf(options.undo as Callee, "tool"))
        : stepCall(task);
    return new Operation(this.#scope, call);
  }

  onFailure(tool: Callee, input?: unknown, options?: StepOptions): void {
    this.#requireSaga("onFailure").compensators.push(makeTask(tool, input, options));
  }

  child<O>(callee: Callee, input?: unknown, options?: api.ChildOptions): Operation<O> {
    const flow = nameOf(callee, "flow");
    const checked = checkOptions("a child", options, ["id", "detached", "grants"]);
    const { id = flow, detached = false, grants } = checked;
    const child = { id, flow, input: encode(input), detached, grants };
    return new Operation(this.#scope, {
      label: `the child \`${id}\``,
      isDetached: detached,
      open: () => __loom.spawn(child),
    });
  }

  gate<T>(on: string, options?: api.GateOptions): Operation<T> {
    const { timeout, view, correlationKey, answerSchema } = checkOptions("a gate", options, [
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
    // A gate that opens again keeps its original deadline.
    const open = (): number => __loom.suspend({ ...gate, timeoutMs: timeoutMs && deadline - Date.now() });
    const accept = isStandardSchema(answerSchema)
      ? acceptAnswer.bind(undefined, on, answerSchema)
      : undefined;
    return new Operation(this.#scope, { open, reopen: open, accept });
  }

  receive<T>(topic: string, options?: never): Operation<T> {
    if (options) throw new TypeError("receive takes no options; for a time limit, use ctx.timeout");
    checkName("a topic", topic);
    const open = (): number => __loom.receive(topic);
    const accept = messageParser(topic);
    return new Operation(this.#scope, { open, reopen: open, consumesMessage: true, accept });
  }

  handle(name: string, handler: (payload: never) => unknown, options?: { schema?: unknown }): void {
    register(this.#scope, name, handler as (payload: unknown) => unknown, options);
  }

  until(condition: () => unknown, options?: never): Operation<void> {
    if (options) throw new TypeError("until takes no options; for a time limit, use ctx.timeout");
    const call = conditionCall(condition);
    watchForRequests();
    return new Operation(this.#scope, call);
  }

  async finishRequests(): Promise<void> {
    refuseInEntity("ctx.finishRequests");
    const earlier = receivedCancellation();
    await finishRequests();
    // A cancellation during the wait has reached only the handlers.
    const cancellation = receivedCancellation();
    if (cancellation && !earlier) throw fromWire(cancellation);
  }

  call<O>(executionId: string, name: string, payload?: unknown, options?: api.CallOptions): Operation<O> {
    checkName("an execution's id", executionId);
    return this.#run(callTask({ to: String(executionId) }, name, payload, options));
  }

  entity<P>(callee: Callee, key: string): P {
    return entityProxy(callee, key, (task) => this.#run(task)) as P;
  }

  publish(type: string, payload?: unknown, options?: api.PublishOptions): Operation<api.Published> {
    return this.#run(publishTask(type, payload, options));
  }

  #run<O>(task: WireTask): Operation<O> {
    return new Operation(this.#scope, stepCall(task));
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

  setAttributes(attributes: api.Attributes): void {
    __loom.emit("loom.attributes", encode(attributes));
  }

  patched(id: string): boolean {
    return __loom.patched(id);
  }

  get executionId(): string {
    return __loom.executionId();
  }

  continueAsNew(input?: unknown): api.Continuation {
    refuseInEntity("ctx.continueAsNew");
    return new Continuation(input) as unknown as api.Continuation;
  }

  /** Starts a branch. A function gets its own scope, so that all its operations can be abandoned together. */
  #startBranch<T>(branch: api.Branch<T>): { result: Promise<T>; scope?: Scope; abandon(): void } {
    if (branch instanceof Operation) return { result: branch, abandon: () => branch.abandon() };
    const scope = new Scope(this.#scope);
    return {
      result: Promise.try(requireOwnContext(branch), new Context(scope, this.#saga)),
      scope,
      abandon: () => scope.abandon(),
    };
  }

  async select<B extends Record<string, api.Branch<unknown>>>(branches: B): Promise<api.Winner<B>> {
    const started = Object.entries(branches).map(([name, branch]) => ({
      name,
      ...this.#startBranch(branch),
    }));
    if (started.length === 0) throw new TypeError("select needs at least one branch");
    const winner = started[await firstSettled(started.map((branch) => branch.result))];
    const losers = started.filter((branch) => branch !== winner);
    for (const loser of losers) loser.abandon();
    const scopesWithSagas = losers.flatMap(({ scope }) => (scope?.sagas.size ? [scope] : []));
    if (scopesWithSagas.length > 0) await undoAbandonedSagas(scopesWithSagas);
    return { name: winner.name, value: await winner.result } as api.Winner<B>;
  }

  async timeout<T>(duration: api.Duration, branch: api.Branch<T>): Promise<T> {
    const ms = millis(duration);
    const work = this.#startBranch(branch);
    const timer = this.sleep(ms);
    if ((await firstSettled([work.result, timer])) === 0) {
      timer.abandon();
      return work.result;
    }
    const failure = await timer.then(
      () => Failure.permanent("loom.timeout", `timed out after ${ms} ms`),
      (error: unknown) => error,
    );
    if (isCancellation(failure)) {
      // The cancellation has failed the work's operations too. Wait while the work cleans up.
      await work.result.catch((error: unknown) => Promise.reject(keepFirstError(error, failure)));
    } else {
      work.abandon();
    }
    throw work.scope?.sagas.size ? await unwindSagas([work.scope], failure) : failure;
  }

  async parallel<I, T>(
    limit: number,
    items: Iterable<I>,
    work: (item: I, index: number) => Promise<T>,
  ): Promise<T[]> {
    if (!(limit >= 1)) throw new RangeError("parallel needs a limit of at least 1");
    const inputs = [...items];
    const results: T[] = [];
    let next = 0;
    const errors: unknown[] = [];
    const worker = async (): Promise<void> => {
      while (errors.length === 0 && next < inputs.length) {
        const index = next++;
        try {
          results[index] = await work(inputs[index], index);
        } catch (error) {
          errors.push(error);
        }
      }
    };
    results.length = inputs.length;
    await Promise.all(Array.from({ length: Math.min(limit, inputs.length) }, worker));
    if (errors.length) throw errors.reduce(keepFirstError);
    return results;
  }

  async saga<T>(body: (ctx: api.Context) => Promise<T>): Promise<T> {
    const saga = new Saga(this.#scope);
    try {
      const result = await requireOwnContext(body)(new Context(saga.scope, saga));
      // A saga that has lost a `select` must still be undone, even if its body has finished since.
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
