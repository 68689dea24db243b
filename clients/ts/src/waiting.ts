// Waits that outlast one HTTP call: for an execution to get somewhere, and for the reply to a request.

import { type Connection, get, type Limit, nextWaitMs, post } from "./connection.ts";
import { FlowError, hasCode, LoomError, withIds } from "./errors.ts";
import { copyJson } from "./json.ts";
import { segment } from "./options.ts";
import type { Progress, Reply } from "./responses.ts";
import { pause } from "./time.ts";

/** The pause after a wait that the server ended early, as it does while it is stopping. */
const POLL_PAUSE_MS = 20;
/** Long enough for a request to begin, if its handler is free. */
const PROBE_WAIT_MS = 10;

export function executionPath(id: string): string {
  return `/v1/executions/${segment("an execution's id", id)}`;
}

export function hasEnded({ status }: Progress): boolean {
  return status === "completed" || status === "failed" || status === "cancelled";
}

/** Returns the output of an execution that has ended, or throws its failure. */
export function outputOf(progress: Progress): unknown {
  const { executionId, status } = progress;
  if (progress.withheld) {
    const message = `${executionId} is ${status}, but this token needs the action \`read\` to see its result`;
    throw new LoomError("withheld", message);
  }
  if (status === "completed") return progress.output;
  throw new FlowError(
    progress.error ?? { code: status, message: `${executionId} is ${status}`, kind: "permanent" },
  );
}

export function timedOut(message: string): LoomError {
  return Object.assign(new LoomError("timeout", message), { mayHaveTakenEffect: true });
}

export function describeProgress({ executionId, status, waiting }: Progress): string {
  const first = waiting?.[0];
  return `${executionId} is ${status}${first ? `, and waits on \`${first.on}\` (${first.reason})` : ""}`;
}

/**
 * Calls `ask` until `isFinal` accepts its response. At the deadline, this throws what `late` makes of the
 * last response.
 */
export async function poll<T>(
  connection: Connection,
  limit: Limit,
  steps: {
    ask: (waitMs: number, limit: Limit) => Promise<T>;
    isFinal: (response: T) => boolean;
    late: (response: T) => LoomError;
    pauseMs?: number;
  },
): Promise<T> {
  const pauseMs = steps.pauseMs ?? POLL_PAUSE_MS;
  let last: T | undefined;
  for (;;) {
    const waitMs = nextWaitMs(limit);
    try {
      last = await steps.ask(waitMs, connection.limitOfPoll(limit, waitMs));
    } catch (error) {
      // The deadline has cut off the last call, which says nothing about the server.
      const isCutOff = hasCode(error, "unreachable") && nextWaitMs(limit) === 0;
      if (isCutOff && last !== undefined) throw Object.assign(steps.late(last), { mayHaveTakenEffect: true });
      if (error instanceof LoomError && last !== undefined) error.mayHaveTakenEffect = true;
      throw error;
    }
    if (steps.isFinal(last)) return last;
    if (nextWaitMs(limit) <= pauseMs) throw steps.late(last);
    await pause(pauseMs, limit.signal);
  }
}

export function readProgress(
  connection: Connection,
  id: string,
  limit: Limit,
  waitMs = 0,
): Promise<Progress> {
  const call = get(`${executionPath(id)}/result`, { wait: waitMs > 0 ? `${waitMs}ms` : undefined });
  return connection.call({ ...call, waitMs }, limit);
}

/** Calls `ask` until the execution has ended, and returns its output. */
export async function awaitResult(
  connection: Connection,
  limit: Limit,
  ask: (waitMs: number, limit: Limit) => Promise<Progress>,
): Promise<unknown> {
  const late = (progress: Progress): LoomError => timedOut(`timed out: ${describeProgress(progress)}`);
  const ended = poll(connection, limit, { ask, isFinal: hasEnded, late });
  const isReady = async (): Promise<boolean> => hasEnded(await ask(0, connection.limit()));
  return outputOf(await connection.waitFor(ended, isReady));
}

function isAnswered({ status }: Reply): boolean {
  return status === "completed" || status === "failed";
}

function lateReply({ requestId, status }: Reply): LoomError {
  const why = status === "running" ? "is still running" : "did not begin in time, and will not run";
  const error = timedOut(`timed out: the request ${requestId} ${why}`);
  error.mayHaveTakenEffect = status === "running";
  return error;
}

/** Calls `ask`, which must send the request `id`, until that request has a reply. Returns its output. */
export async function awaitReply(
  connection: Connection,
  id: string,
  limit: Limit,
  ask: (waitMs: number, limit: Limit) => Promise<Reply>,
): Promise<unknown> {
  // The server refuses a request that does not wait.
  const askAndWait: typeof ask = (waitMs, limitOfPoll) => ask(Math.max(waitMs, 1), limitOfPoll);
  const answered = poll(connection, limit, { ask: askAndWait, isFinal: isAnswered, late: lateReply });
  const isReady = async (): Promise<boolean> => isAnswered(await ask(PROBE_WAIT_MS, connection.limit()));
  const reply = await withIds({ id }, connection.waitFor(answered, isReady));
  if (reply.status === "failed" && reply.error) throw new FlowError(reply.error);
  return reply.output;
}

/** Posts `fields` to a route that takes requests, and returns the handler's output. */
export function sendRequest(
  connection: Connection,
  path: string,
  fields: object,
  requestId: string,
  limit: Limit,
): Promise<unknown> {
  // The server refuses a repeat with another payload, so a repeat must not see the caller's later changes.
  const copy = copyJson(fields) as object;
  return awaitReply(connection, requestId, limit, (waitMs, limitOfPoll) =>
    connection.call({ ...post(path, { ...copy, requestId, wait: `${waitMs}ms` }), waitMs }, limitOfPoll),
  );
}
