// Answers to gates.
//
// The server never applies a repeated answer to a later gate. With a view digest, only one opening of the gate
// accepts the answer. Without one, the server refuses an answer that could be a repeat. So a repeat is
// always safe, but it is refused if the first try was stored, and that must not look like a failure.

import { type Connection, get, type Limit, post } from "./connection.ts";
import { hasCode, LoomError } from "./errors.ts";
import { parseJson, stringifyJson } from "./json.ts";
import type { ExecutionState, Frame, Progress, Receipt, Waiting } from "./responses.ts";
import { describeProgress, executionPath, hasEnded, poll, readProgress, timedOut } from "./waiting.ts";

/** The server cannot wait for a particular gate, so the client asks this often. */
const GATE_POLL_MS = 100;
/** How long the flow gets to record an answer that is already stored. */
const RECORDING_WAIT_MS = 5000;

export interface Answer {
  executionId: string;
  gate: string;
  payload: unknown;
  viewDigest: string | undefined;
}

export async function sendAnswer(connection: Connection, answer: Answer, limit: Limit): Promise<Receipt> {
  const { executionId, ...body } = answer;
  try {
    return await connection.call(post(`${executionPath(executionId)}/resume`, body), limit);
  } catch (error) {
    if (!hasCode(error, "conflict") || !error.mayHaveTakenEffect) throw error;
    // A token without `read` cannot find out, and its caller gets the conflict.
    if (await isRecorded(connection, answer, limit).catch(() => false)) {
      return { executionId, delivery: "duplicate" };
    }
    throw error;
  }
}

/** True if the log shows that the gate took this very payload. Somebody else may have answered first. */
async function isRecorded(connection: Connection, answer: Answer, limit: Limit): Promise<boolean> {
  const path = executionPath(answer.executionId);
  const untilParked = get(`${path}/result`, { wait: `${RECORDING_WAIT_MS}ms`, until: "parked" });
  await connection.call({ ...untilParked, waitMs: RECORDING_WAIT_MS }, limit);

  const openings: Frame[] = [];
  const id = answer.gate.replace(/#0$/, "");
  // A digest may belong to any opening of a gate that is given by its bare name.
  const mayBeLater = answer.viewDigest !== undefined && id === answer.gate;
  for (let from = 0; ;) {
    const { frames, frameCount } = await connection.call<ExecutionState>(get(path, { from }), limit);
    for (const frame of frames) {
      const isMeant = frame.id === id || (mayBeLater && frame.target === id);
      if (frame.kind === "gate" && isMeant && frame.completedAt !== undefined) openings.push(frame);
    }
    from += frames.length;
    if (frames.length === 0 || from >= frameCount) break;
  }
  const sent = stringifyJson(parseJson(stringifyJson(answer.payload)));
  const tookIt = (frame: Frame): boolean => "output" in frame && stringifyJson(frame.output) === sent;
  return openings.length > 0 && openings.every(tookIt);
}

/** Waits until the execution, or one of its children, has an open gate with this name or id. */
export async function awaitGate(
  connection: Connection,
  id: string,
  name: string,
  limit: Limit,
): Promise<Waiting> {
  const find = ({ waiting }: Progress): Waiting | undefined =>
    waiting?.find(({ reason, on }) => reason === "gate" && (on === name || on.startsWith(`${name}#`)));
  const isFinal = (progress: Progress): boolean => hasEnded(progress) || find(progress) !== undefined;
  const opened = poll(connection, limit, {
    ask: async (_waitMs, limitOfPoll) => {
      const progress = await readProgress(connection, id, limitOfPoll);
      // A token with only `watch` is told of no wait, and would never find the gate. This call refuses that token.
      if (progress.status === "suspended" && !progress.waiting) {
        await connection.call(get(executionPath(id), { limit: 0 }), limitOfPoll);
      }
      return progress;
    },
    isFinal,
    late: (progress) =>
      timedOut(`timed out before the gate \`${name}\` opened: ${describeProgress(progress)}`),
    pauseMs: GATE_POLL_MS,
  });
  const isReady = async (): Promise<boolean> =>
    isFinal(await readProgress(connection, id, connection.limit()));
  const progress = await connection.waitFor(opened, isReady);
  const gate = find(progress);
  if (gate) return gate;
  throw new LoomError("conflict", `too late for the gate \`${name}\`: ${describeProgress(progress)}`);
}
