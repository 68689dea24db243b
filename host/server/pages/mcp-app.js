// The script of the MCP App. An MCP host shows the app in a sandboxed iframe, beside the call of a flow's tool.
//
// The server appends this file to the renderer, which defines <loom-view>. The app has no token and no network.
// It talks only to its host, in JSON-RPC over `postMessage`, and the host forwards its tool calls to Loom.

/** @import { ActOutcome, LoomView, ViewFrame } from "../inspector/view/loom-view.js" */

/**
 * @typedef {object} HostMessage A JSON-RPC request, notification or response.
 * @property {"2.0"} jsonrpc
 * @property {number | string} [id]
 * @property {string} [method]
 * @property {any} [params]
 * @property {any} [result]
 * @property {{code: number, message: string}} [error]
 */

/**
 * @typedef {object} ToolResult
 * @property {{text?: string}[]} [content]
 * @property {any} [structuredContent]
 * @property {boolean} [isError]
 * @property {{"loom/view"?: {views: string[], name: string, frame?: ViewFrame}}} [_meta]
 */

const PROTOCOL_VERSION = "2026-01-26";
const PASSING_CODES = ["unavailable", "too-many"];
const METHOD_NOT_FOUND = -32601;
/** A host cannot push changes to an app, so the app polls. It slows down while the view stays the same. */
const MIN_POLL_MS = 500;
const MAX_POLL_MS = 5000;

const picker = /** @type {HTMLSelectElement} */ (document.querySelector("select"));
const notice = /** @type {HTMLElement} */ (document.querySelector("p"));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** @type {Map<unknown, (response: HostMessage) => void>} */
const pendingRequests = new Map();
let lastRequestId = 0;
/** True if the host passes notes from the app on to its model. */
let canTellModel = false;
/** @type {string | undefined} */
let executionId;
/** @type {LoomView | undefined} */
let view;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let pollTimer;
let pollMs = MIN_POLL_MS;
/** Counts refreshes, so that the response to an earlier one cannot replace a newer view. */
let latestRefresh = 0;

/** @param {Omit<HostMessage, "jsonrpc">} message */
function sendToHost(message) {
  // The app cannot know its host's origin. Only the parent window gets the message.
  parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
}

/**
 * @param {string} method
 * @param {object} params
 * @returns {Promise<any>}
 */
async function askHost(method, params) {
  const id = ++lastRequestId;
  /** @type {HostMessage} */
  const response = await new Promise((resolve) => {
    pendingRequests.set(id, resolve);
    sendToHost({ id, method, params });
  });
  pendingRequests.delete(id);
  if (response.error) throw Object.assign(new Error(response.error.message), { code: "unavailable" });
  return response.result;
}

/**
 * Returns the error that a failed tool call reports, with Loom's `code`.
 * @param {ToolResult} result
 */
function errorOf(result) {
  const message = result.content?.[0]?.text ?? "The call failed.";
  return Object.assign(new Error(message), { code: result.structuredContent?.error?.code });
}

/**
 * @param {string} name
 * @param {object} fields
 * @returns {Promise<ToolResult>}
 */
function callTool(name, fields) {
  return askHost("tools/call", { name, arguments: fields });
}

/** @param {ViewFrame} frame */
function createView(frame) {
  const created = /** @type {LoomView} */ (document.createElement("loom-view"));
  created.onAct = async (action) => {
    try {
      const result = await callTool("loom.app.act", { ...action, name: frame.name, execution: executionId });
      if (result.isError) throw errorOf(result);
      tellModel();
      return /** @type {ActOutcome} */ (result.structuredContent);
    } finally {
      refreshNow();
    }
  };
  return created;
}

/** Without this note, the model would believe that the execution still waits for the user. */
function tellModel() {
  if (!canTellModel) return;
  const text = `The user acted in the view of the execution ${JSON.stringify(executionId)}. Call loom.result for its status.`;
  // The action has succeeded, even if the host refuses the note.
  askHost("ui/update-model-context", { content: [{ type: "text", text }] }).catch(() => {});
}

/**
 * @param {string[]} names
 * @param {string} [shownName]
 */
function listViews(names, shownName) {
  if (names.join() === Array.from(picker.options, (option) => option.value).join()) return;
  picker.replaceChildren(...names.map((name) => new Option(name, name, false, name === shownName)));
  picker.hidden = names.length < 2;
}

/** @param {ViewFrame | undefined} frame */
function draw(frame) {
  if (JSON.stringify(frame) === JSON.stringify(view?.frame)) return;
  pollMs = MIN_POLL_MS;
  if (frame?.name !== view?.frame?.name) {
    view = frame && createView(frame);
    main.replaceChildren(...(view ? [view] : []));
  }
  if (view && frame) view.frame = frame;
}

function stopPolling() {
  clearTimeout(pollTimer);
  latestRefresh++;
}

function refreshNow() {
  pollMs = MIN_POLL_MS;
  void refresh();
}

async function refresh() {
  stopPolling();
  if (!executionId || document.hidden) return;
  const thisRefresh = latestRefresh;
  pollMs = Math.min(pollMs * 1.5, MAX_POLL_MS);
  try {
    const result = await callTool("loom.app.show", {
      execution: executionId,
      name: picker.value || undefined,
    });
    if (thisRefresh !== latestRefresh) return;
    // The view stays through a passing fault, so that it keeps what the user has typed or pressed.
    if (result.isError && PASSING_CODES.includes(errorOf(result).code ?? "")) throw errorOf(result);
    const shown = result._meta?.["loom/view"];
    if (!shown && !result.isError) throw new Error("This host does not pass a tool's `_meta` on to its app.");
    listViews(shown?.views ?? [], shown?.name);
    draw(shown?.frame);
    notice.textContent = result.isError ? errorOf(result).message : "";
    if (shown?.frame?.ended) return;
  } catch (error) {
    if (thisRefresh !== latestRefresh) return;
    notice.textContent = /** @type {Error} */ (error).message;
  }
  pollTimer = setTimeout(refresh, pollMs);
}

/** @param {{theme?: "light" | "dark"}} [context] */
function applyTheme(context) {
  if (context?.theme) document.documentElement.style.colorScheme = context.theme;
}

/** @param {HostMessage} message */
function handleNotification({ method, params }) {
  if (method === "ui/notifications/tool-result") {
    // A flow that failed has an execution to show. A call that was refused has none.
    executionId = params.structuredContent?.executionId;
    if (executionId) refreshNow();
    else notice.textContent = errorOf(params).message;
  } else if (method === "ui/notifications/tool-cancelled") {
    notice.textContent = "The call was cancelled.";
  } else if (method === "ui/notifications/host-context-changed") {
    applyTheme(params);
  }
}

/** @param {HostMessage} message */
function handleRequest({ id, method }) {
  if (method === "ui/resource-teardown") {
    executionId = undefined;
    stopPolling();
  } else if (method !== "ping") {
    sendToHost({ id, error: { code: METHOD_NOT_FOUND, message: `the app has no method ${method}` } });
    return;
  }
  sendToHost({ id, result: {} });
}

function reportHeight() {
  const height = Math.ceil(document.body.getBoundingClientRect().height);
  sendToHost({ method: "ui/notifications/size-changed", params: { height } });
}

async function connect() {
  const host = await askHost("ui/initialize", {
    appInfo: { name: "loom", version: "{{version}}" },
    appCapabilities: {},
    protocolVersion: PROTOCOL_VERSION,
  });
  canTellModel = Boolean(host.hostCapabilities?.updateModelContext?.text);
  applyTheme(host.hostContext);
  sendToHost({ method: "ui/notifications/initialized", params: {} });
  new ResizeObserver(reportHeight).observe(document.body);
}

addEventListener("message", (/** @type {MessageEvent<HostMessage | null>} */ { source, data }) => {
  if (source !== parent || data?.jsonrpc !== "2.0") return;
  if (data.method === undefined) pendingRequests.get(data.id)?.(data);
  else if (data.id === undefined) handleNotification(data);
  else handleRequest(data);
});
picker.addEventListener("change", refreshNow);
document.addEventListener("visibilitychange", refreshNow);
connect().catch((/** @type {Error} */ error) => (notice.textContent = error.message));
