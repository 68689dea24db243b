// Server-sent events, over as many connections as it takes.

import { type Call, type Connection, isPassing, refusal, retryAfterMs } from "./connection.ts";
import { LoomError } from "./errors.ts";
import { parseJson } from "./json.ts";
import { backoffMs, pause } from "./time.ts";

/** The server sends a comment every five seconds, so a connection that is silent for this long is dead. */
const SILENCE_MS = 20_000;

export interface Message {
  event?: string;
  id?: string;
  data?: string;
}

/** Splits text into messages. A comment yields an empty message, and an unfinished message is dropped. */
async function* parseMessages(chunks: AsyncIterable<string>): AsyncGenerator<Message> {
  let message: Message = {};
  let unfinishedLine = "";
  for await (const chunk of chunks) {
    const lines = chunk.split("\n");
    lines[0] = unfinishedLine + lines[0];
    unfinishedLine = lines.pop() ?? "";
    for (const line of lines) {
      if (line === "" || line === "\r") {
        yield message;
        message = {};
        continue;
      }
      const field = /^(event|id|data): ?([^\r]*)/.exec(line);
      // Loom writes a message's data on one line.
      if (field) message[field[1] as keyof Message] = field[2];
    }
  }
}

/** Yields the messages of one connection. Only a refusal or a fault of the connection is a `LoomError`. */
async function* readOnce(
  connection: Connection,
  call: Call,
  lastId: string | undefined,
  signal: AbortSignal | undefined,
): AsyncGenerator<Message> {
  const exchange = connection.open(call, lastId === undefined ? {} : { "last-event-id": lastId });
  let watchdog = setTimeout(exchange.abort, SILENCE_MS);
  signal?.addEventListener("abort", exchange.abort);
  async function* watched(chunks: AsyncIterable<string>): AsyncGenerator<string> {
    for await (const chunk of chunks) {
      // The time that the consumer takes is not the server's silence.
      clearTimeout(watchdog);
      yield chunk;
      watchdog = setTimeout(exchange.abort, SILENCE_MS);
    }
  }
  try {
    const response = await exchange.response;
    if (response.status !== 200) {
      const error = refusal(response.status, await response.text());
      if (isPassing(error)) await pause(retryAfterMs(response), signal);
      throw error;
    }
    yield* parseMessages(watched(response.chunks()));
    throw new Error("the stream stopped before its end");
  } catch (error) {
    throw error instanceof LoomError ? error : connection.unreachable(error);
  } finally {
    clearTimeout(watchdog);
    signal?.removeEventListener("abort", exchange.abort);
    exchange.abort();
  }
}

/**
 * Yields each message of a stream once, until the `end` message. It gives up if the server stays out of
 * reach for the client's timeout.
 */
export async function* follow(
  connection: Connection,
  call: Call,
  { after, signal }: { after?: string | undefined; signal?: AbortSignal | undefined },
): AsyncGenerator<{ event: string | undefined; id: string | undefined; value: unknown }> {
  let lastId = after;
  let failures = 0;
  let deadline = 0;
  let hasRenewed = false;
  const { credentials } = connection;
  for (;;) {
    signal?.throwIfAborted();
    if (credentials.isStale) await credentials.renew(connection.limit().deadline, signal);
    const header = credentials.header;
    try {
      for await (const { event, id, data } of readOnce(connection, call, lastId, signal)) {
        signal?.throwIfAborted();
        failures = 0;
        hasRenewed = false;
        if (event === "end") return;
        lastId = id ?? lastId;
        if (data !== undefined) yield { event, id, value: parseJson(data) };
      }
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof LoomError && error.status === 401 && credentials.discard(header) && !hasRenewed) {
        hasRenewed = true;
        continue;
      }
      failures++;
      if (failures === 1) deadline = connection.limit().deadline;
      if (!isPassing(error) || performance.now() >= deadline) throw error;
      await pause(backoffMs(failures + 1), signal);
    }
  }
}
