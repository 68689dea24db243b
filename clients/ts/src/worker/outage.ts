// Decides which errors a worker waits out.

import { isPassing } from "../connection.ts";
import { hasCode, type LoomError } from "../errors.ts";

/** A proxy that has lost its route to the server may respond with 404 or any 5xx, so those count too. */
export function isOutage(error: unknown): error is LoomError {
  if (hasCode(error, "bad-response")) {
    const { status = 0 } = error;
    if (status === 404 || status >= 500) return true;
  }
  return isPassing(error);
}
