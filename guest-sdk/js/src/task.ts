// A step's request, which a saga keeps for later.

import type * as api from "loom";
import { millis, millisIfAny } from "./time.ts";
import { encode, known } from "./values.ts";

export type Target = string | { id: string };
export type StepOptions = Omit<api.StepOptions, "undo"> & { undo?: Target };

export function nameOf(target: Target, role: string): string {
  const name = typeof target === "string" ? target : target?.id;
  if (typeof name !== "string")
    throw new TypeError(`give a ${role}'s name, or what ${role}(id, function) returned`);
  return name;
}

export function task(target: Target, input: unknown, options?: StepOptions): WireTask {
  const tool = nameOf(target, "tool");
  if (options === undefined) return { id: tool, tool, input: encode(input) };
  const { id, retry, timeout } = known("a step", options, ["id", "retry", "timeout", "undo"]);
  const {
    maxAttempts = 5,
    backoff = 100,
    multiplier = 2,
    maxBackoff,
  } = known("`retry`", retry, ["maxAttempts", "backoff", "multiplier", "maxBackoff"]);
  for (const [name, number] of Object.entries({ maxAttempts, multiplier })) {
    if (typeof number !== "number" || !(number >= 0))
      throw new TypeError(`\`${name}\` cannot be ${number}; give a positive number`);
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

export function stepCall(step: WireTask): { what: string; open(): number } {
  return { what: `the step \`${step.id}\``, open: () => __loom.execute(step) };
}
