// Follows an execution's event stream, reconnects when it breaks, and shows the state of the connection.

/** @import { StreamMessage } from "inspector/api/events.js" */
/** @import { ExecutionState, ProgressDelta } from "inspector/api/types.js" */
import { readStream } from "inspector/api/events.js";
import { generationOf, splitId } from "inspector/api/ids.js";
import { parseResponse } from "inspector/api/json.js";
import { hasEnded } from "inspector/api/status.js";
import { h } from "inspector/ui/dom.js";
import { untilVisible } from "inspector/ui/loader.js";

const RECONNECT_AFTER_BREAK_MS = 1000;
const RECONNECT_AFTER_END_MS = 2000;

/** @param {number} ms */
function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/**
 * @param {object} options
 * @param {string} options.id The id in the page's address. With a bare id, the page follows the whole chain.
 * @param {AbortSignal} options.signal
 * @param {() => ExecutionState | undefined} options.latestState Returns what the page last read.
 * @param {(sequence: number | undefined) => void} options.onEvent Called for each new event. The sequence is
 *   undefined if the event belongs to another generation than the latest state does.
 * @param {(progress: ProgressDelta) => void} options.onProgress
 */
export function createLiveUpdates({ id, signal, latestState, onEvent, onProgress }) {
  const indicator = h("span.connection");
  const followsChain = splitId(id).generation === undefined;

  /** @param {"live" | "reconnecting" | ""} state */
  function showConnection(state) {
    indicator.dataset.state = state;
  }

  /** @param {string} status */
  function expectsEvents(status) {
    // A failed execution may be retried.
    if (status === "failed") return true;
    if (status === "continued") return followsChain;
    return !hasEnded(status);
  }

  /**
   * Reads the stream for as long as more events can arrive.
   * @param {ExecutionState} initial The stream starts after this state's last event.
   */
  async function follow(initial) {
    const latest = () => latestState() ?? initial;
    const finished = new AbortController();
    const stopSignal = AbortSignal.any([signal, finished.signal]);
    let lastEventId = `${generationOf(initial.executionId)}:${initial.sequence}`;
    let hasChainEnded = false;

    /** @param {StreamMessage} message */
    function handleMessage({ event, id: eventId, data = "" }) {
      if (event === "end") {
        hasChainEnded = true;
      } else if (event === "progress") {
        onProgress(parseResponse(data));
      } else if (eventId) {
        lastEventId = eventId;
        const [generation, sequence] = eventId.split(":").map(Number);
        const isSameGeneration = generation === generationOf(latest().executionId);
        if (!isSameGeneration && !followsChain) finished.abort();
        onEvent(isSameGeneration ? sequence : undefined);
      }
      if (eventId || !hasEnded(latest().status)) showConnection("live");
    }

    while (!stopSignal.aborted && expectsEvents(latest().status)) {
      hasChainEnded = false;
      await untilVisible();
      try {
        await readStream(initial.executionId, lastEventId, stopSignal, handleMessage);
      } catch {
        // The indicator shows that the stream broke, and the loop connects again.
      }
      showConnection(hasChainEnded || stopSignal.aborted ? "" : "reconnecting");
      await sleep(hasChainEnded ? RECONNECT_AFTER_END_MS : RECONNECT_AFTER_BREAK_MS);
    }
    showConnection("");
  }

  return { indicator, follow };
}
