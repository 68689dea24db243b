// A tool's `ctx.signal`. It is exported as a property called `signal`, so that a bundle has this module and
// `AbortSignal` only if the script has that word.

import { currentLoop } from "../loop.ts";
import { isToolLoop } from "../tool.ts";
import { AbortController, type AbortSignal, isObserved } from "../web/abort.ts";

const POLL_MS = 50;

let controller: AbortController | undefined;

function abortIfCancelled(watched: AbortController): void {
  if (watched.signal.aborted || !__loom.isCancelled()) return;
  watched.abort(new DOMException("the execution is being cancelled", "AbortError"));
}

/** The host is asked only from the first call on, because asking changes how it interrupts the tool. */
function toolSignal(): AbortSignal {
  if (!controller) {
    const created = new AbortController();
    controller = created;
    if (isToolLoop(currentLoop)) {
      currentLoop.setPoll({
        intervalMs: POLL_MS,
        run: () => abortIfCancelled(created),
        isAwaited: () => !created.signal.aborted && isObserved(created.signal),
      });
    }
  }
  // A tool that computes without awaiting never lets the poll run.
  abortIfCancelled(controller);
  return controller.signal;
}

export { toolSignal as "__loom.signal" };
