// Talking to the server. URLs are relative to the page, as a proxy may add a prefix.

const TOKEN_KEY = `loom.token ${location.pathname}`;

/** @type {Identity | undefined} */
let identity = undefined;

/** @param {string} action */
function may(action) {
  return !!identity?.grant.actions.some((it) => it === action || it === "operate");
}

/** @param {string} id */
function idSegment(id) {
  // A URL would take the ids `.` and `..` for folders.
  return encodeURIComponent(/^\.\.?$/.test(id) ? exactly(id) : id);
}

/** @param {string} id */
function executionPath(id) {
  return `executions/${idSegment(id)}`;
}

/** @param {string} path @param {RequestInit} [options] */
async function request(path, options = {}) {
  const headers = new Headers(options.headers);
  headers.set("authorization", `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`);
  const response = await fetch(`v1/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => undefined);
  const message = body?.error?.message ?? `The server answered ${response.status}.`;
  if (response.status === 401) signOut(message);
  throw new Error(message, { cause: response.status });
}

/** Whether asking again would get the same error. @param {unknown} error */
function isRefusal(error) {
  return error instanceof Error && [400, 401, 403, 404, 500].includes(Number(error.cause));
}

/** @param {string} path @param {AbortSignal} [signal] */
async function get(path, signal) {
  return parseAnswer(await (await request(path, { signal })).text());
}

/** @param {string} path @param {Json} body */
async function post(path, body) {
  const headers = { "content-type": "application/json" };
  return parseAnswer(await (await request(path, { method: "POST", headers, body })).text());
}

/**
 * Reads `limit` events, archived or not. One answer stops where a part of the archive does.
 * @param {string} id @param {number} from @param {number} limit @param {AbortSignal} signal
 */
async function readEvents(id, from, limit, signal) {
  /** @type {EventPage} */
  let all = { events: [], next: from, compactedThrough: 0 };
  while (all.events.length < limit) {
    const query = queryOf({ from: all.next, limit: limit - all.events.length, archived: true });
    /** @type {EventPage} */
    const page = await get(`${executionPath(id)}/events${query}`, signal);
    if (page.events.length === 0) break;
    all = { ...page, events: [...all.events, ...page.events] };
  }
  return all;
}

/** @param {number} ms */
function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/**
 * Runs `load` on demand, one at a time, and again after a fault, which it shows in `problem`.
 * `soon` rests for as long as the last run took, so a costly fold gets half of the server's time at most.
 * @param {AbortSignal} signal @param {HTMLElement} problem @param {() => Promise<void>} load
 */
function loader(signal, problem, load) {
  let [due, rested, isRunning, timer] = [Infinity, 0, false, 0];
  async function run() {
    isRunning = true;
    await untilVisible();
    if (signal.aborted) return;
    const began = performance.now();
    due = Infinity;
    try {
      await load();
      setText(problem, "");
    } catch (error) {
      setText(problem, messageOf(error));
      if (!isRefusal(error)) due = performance.now() + 2000;
    }
    rested = performance.now() + Math.max(250, performance.now() - began);
    isRunning = false;
    plan(due);
  }
  /** @param {number} time 0 does not wait for the rest. */
  function plan(time) {
    due = Math.min(due, time);
    clearTimeout(timer);
    if (!isRunning && due < Infinity)
      timer = setTimeout(run, due && Math.max(due, rested) - performance.now());
  }
  return { now: () => plan(0), soon: (ms = 0) => plan(performance.now() + ms) };
}

/**
 * Reads a chain's event stream until it ends or breaks, or the tab is hidden: a browser has only six
 * connections for all of a server's tabs.
 * @param {string} id
 * @param {string} after The id of the last event seen.
 * @param {AbortSignal} signal
 * @param {(message: {event?: string, id?: string, data?: string}) => void} receive
 */
async function readStream(id, after, signal, receive) {
  const hidden = new AbortController();
  document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
  try {
    const options = { headers: { "last-event-id": after }, signal: AbortSignal.any([signal, hidden.signal]) };
    const { body } = await request(`${executionPath(id)}/stream`, options);
    const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader();
    receive({ event: "open" });
    /** @type {Record<string, string>} */
    let message = {};
    for (let partial = "", piece; !(piece = await reader.read()).done;) {
      // Splitting only the new piece keeps a huge event from being scanned again and again.
      const lines = piece.value.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? "";
      for (const line of lines) {
        const colon = line.indexOf(": ");
        if (colon > 0) message[line.slice(0, colon)] = line.slice(colon + 2);
        else if (line === "") {
          if (message.data) receive(message);
          message = {};
        }
      }
    }
  } finally {
    hidden.abort();
  }
}
