// Reading an execution's events, as a page or as a live stream.

/** @import { EventPage } from "inspector/api/types.js" */
import { get, request } from "inspector/api/client.js";
import { executionPath, queryString } from "inspector/api/paths.js";

/**
 * A server-sent event. A committed event has an `id`, of the form `GENERATION:SEQUENCE`, and no `event`.
 * @typedef {{event?: string, id?: string, data?: string}} StreamMessage
 */

/**
 * Reads up to `limit` events, including archived ones. This can take several requests, because a response
 * stops at the end of an archive segment.
 * @param {string} id
 * @param {number} from
 * @param {number} limit
 * @param {AbortSignal} signal
 */
export async function readEvents(id, from, limit, signal) {
  /** @type {EventPage} */
  let result = { events: [], next: from, compactedThrough: 0 };
  while (result.events.length < limit) {
    const query = queryString({ from: result.next, limit: limit - result.events.length, archived: true });
    /** @type {EventPage} */
    const page = await get(`${executionPath(id)}/events${query}`, signal);
    if (page.events.length === 0) break;
    result = { ...page, events: [...result.events, ...page.events] };
  }
  return result;
}

/**
 * Reads a chain's event stream until the stream ends or breaks, or until the tab is hidden. A hidden tab
 * gives up its connection, because a browser opens only six connections to a server for all of its tabs.
 * @param {string} id
 * @param {string} lastEventId The stream starts after this event.
 * @param {AbortSignal} signal
 * @param {(message: StreamMessage) => void} onMessage Receives an `open` event first, once connected.
 */
export async function readStream(id, lastEventId, signal, onMessage) {
  const connection = new AbortController();
  document.addEventListener("visibilitychange", () => connection.abort(), { signal: connection.signal });
  try {
    const response = await request(`${executionPath(id)}/stream`, {
      headers: { "last-event-id": lastEventId },
      signal: AbortSignal.any([signal, connection.signal]),
    });
    onMessage({ event: "open" });
    await parseStream(/** @type {ReadableStream} */ (response.body), onMessage);
  } finally {
    connection.abort();
  }
}

/**
 * Parses server-sent events. The browser's own `EventSource` cannot send a token.
 * @param {ReadableStream} body
 * @param {(message: StreamMessage) => void} onMessage
 */
async function parseStream(body, onMessage) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  /** @type {Record<string, string>} */
  let message = {};
  let partialLine = "";
  while (true) {
    const chunk = await reader.read();
    if (chunk.done) return;
    // Only the new chunk is split, so that a huge event is not scanned again for each chunk.
    const lines = chunk.value.split("\n");
    lines[0] = partialLine + lines[0];
    partialLine = lines.pop() ?? "";
    for (const line of lines) {
      const colon = line.indexOf(": ");
      if (colon > 0) {
        message[line.slice(0, colon)] = line.slice(colon + 2);
      } else if (line === "") {
        if (message.data) onMessage(message);
        message = {};
      }
    }
  }
}
