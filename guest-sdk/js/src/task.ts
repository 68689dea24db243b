// A step's request, which a saga keeps for later.

import type * as api from "loom";
import { encode, millis, millisIfAny } from "./values.ts";

export type Target = string | { id: string };

export function nameOf(target: Target, role: string): string {
  const name = typeof target === "string" ? target : target?.id;
  if (typeof name !== "string")
    throw new TypeError(`give a ${role}'s name, or what ${role}(id, function) returned`);
  return name;
}

export function task(target: Target, input: unknown, { id, retry, timeout }: api.StepOptions = {}): WireTask {
  const tool = nameOf(target, "tool");
  const backoffMs = millis(retry?.backoff ?? 100);
  const policy = retry && {
    maxAttempts: retry.maxAttempts ?? 5,
    backoffMs,
    multiplier: retry.multiplier ?? 2,
    maxBackoffMs: millis(retry.maxBackoff ?? Math.max(30_000, backoffMs)),
  };
  return { id: id ?? tool, tool, input: encode(input), retry: policy, timeoutMs: millisIfAny(timeout) };
}
