// Builds the task that requests a step from the host. A saga also stores tasks, to run as compensators.

import type * as api from "loom";
import { millis, millisIfAny } from "./time.ts";
import { checkOptions, encode } from "./values.ts";

/** The name of a flow or tool, or the definition that `flow` or `tool` returned. */
export type Callee = string | { id: string };
export type StepOptions = Omit<api.StepOptions, "undo"> & { undo?: Callee };

export function nameOf(callee: Callee, role: string): string {
  const name = typeof callee === "string" ? callee : callee?.id;
  if (typeof name !== "string") {
    throw new TypeError(`expected a ${role}'s name, or the result of ${role}(id, function)`);
  }
  return name;
}

export function makeTask(callee: Callee, input: unknown, options?: StepOptions): WireTask {
  const tool = nameOf(callee, "tool");
  if (options === undefined) return { id: tool, tool, input: encode(input) };
  const { id, retry, timeout } = checkOptions("a step", options, ["id", "retry", "timeout", "undo"]);
  const {
    maxAttempts = 5,
    backoff = 100,
    multiplier = 2,
    maxBackoff,
  } = checkOptions("`retry`", retry, ["maxAttempts", "backoff", "multiplier", "maxBackoff"]);
  for (const [name, number] of Object.entries({ maxAttempts, multiplier })) {
    if (typeof number !== "number" || !(number >= 0)) {
      throw new TypeError(`\`${name}\` cannot be ${number}; give a positive number`);
    }
  }
  const backoffMs = millis(backoff);
  const policy = retry && {
    maxAttempts,
    backoffMs,
    multiplier,
    maxBackoffMs: millis(maxBackoff ?? Math.max(30_000, backoffMs)),
  };
  return { id: id ?? tool, tool, input: encode(input), retry: policy, timeoutMs: millisIfAny(timeout) };
}

/** Returns the `HostCall` that runs `task`. */
export function stepCall(task: WireTask): { label: string; open(): number } {
  return { label: `the step \`${task.id}\``, open: () => __loom.execute(task) };
}
