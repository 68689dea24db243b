// An agent's conversation, with its token count and cost.

/** @import { AgentMessage, JsonText, ProgressDelta, TranscriptPage } from "inspector/api/types.js" */
import { get } from "inspector/api/client.js";
import { jsonFields, jsonItems } from "inspector/api/json.js";
import { executionPath, queryString } from "inspector/api/paths.js";
import { h, setText } from "inspector/ui/dom.js";
import { errorBox } from "inspector/ui/errors.js";
import { formatUsage, joinPresent, pluralize, truncate } from "inspector/ui/format.js";
import { jsonView } from "inspector/ui/json-view.js";
import { card } from "inspector/ui/layout.js";
import { createLoader } from "inspector/ui/loader.js";
import { keyOf } from "inspector/ui/sync.js";

// These limits keep the page quick during a long conversation. The latest messages are the ones shown.
const MAX_MESSAGES = 200;
const MAX_MESSAGE_CHARS = 20_000;

/** @param {AgentMessage} message */
function usageOf({ usage }) {
  return { tokens: (usage?.inputTokens ?? 0) + (usage?.outputTokens ?? 0), costUsd: usage?.costUsd ?? 0 };
}

/** @param {AgentMessage} message */
function toneOf({ role, isError }) {
  if (isError || role === "error") return "bad";
  return role === "user" ? "busy" : "idle";
}

/** @param {JsonText} call */
function toolCallView(call) {
  const fields = jsonFields(call);
  const tool = JSON.parse(fields.get("tool") ?? '""');
  return h("div", h("code", `→ ${tool}`), jsonView(fields.get("input") ?? "null"));
}

/**
 * @param {AgentMessage} message
 * @param {JsonText[]} toolCalls
 */
function messageView(message, toolCalls) {
  const { role, text, tool, model, images } = message;
  const note = joinPresent([model, images && pluralize(images, "image"), formatUsage(usageOf(message))]);
  const heading = [h("strong", tool ?? role), " ", h("span.muted.small", note)];
  const body = text && h("p.message-text", truncate(text, MAX_MESSAGE_CHARS));
  const tone = toneOf(message);
  if (role === "tool") return h(`details.message.${tone}`, h("summary", heading), body);
  return h(`div.message.${tone}`, h("div", heading), body, toolCalls.map(toolCallView));
}

/**
 * Makes a card that stays hidden until the chain has a message, so only an agent's page shows it.
 * @param {string} id
 * @param {AbortSignal} signal
 */
export function createTranscript(id, signal) {
  const totals = h("p.muted");
  const messages = h("div.stack");
  /** The text that the model has written so far of its next message. */
  const draft = h("p.message-text.muted");
  const errors = errorBox();
  const element = card("Transcript", h("div.stack", totals, messages, draft, errors));
  element.hidden = true;

  /**
   * The server returns no cursor if the flow is not an agent. The card then makes no more requests.
   * @type {string | undefined}
   */
  let cursor = "0:0";
  let messageCount = 0;
  const totalUsage = { tokens: 0, costUsd: 0 };
  /** Identifies the attempt that is writing `draft`. */
  let draftKey = "";

  /** @param {JsonText} payload */
  function addMessage(payload) {
    /** @type {AgentMessage} */
    const message = JSON.parse(payload);
    const usage = usageOf(message);
    totalUsage.tokens += usage.tokens;
    totalUsage.costUsd += usage.costUsd;
    // The tool calls are taken from the text, because parsing has rounded any long number in their inputs.
    const toolCalls = jsonItems(jsonFields(payload).get("toolCalls"));
    messages.append(messageView(message, toolCalls));
    messageCount++;
    if (messageCount > MAX_MESSAGES) messages.firstElementChild?.remove();
    if (message.role !== "user") draft.textContent = "";
  }

  async function loadNewMessages() {
    while (cursor) {
      /** @type {TranscriptPage} */
      const page = await get(`${executionPath(id)}/transcript${queryString({ cursor })}`, signal);
      cursor = page.cursor;
      for (const { payload } of page.messages) addMessage(payload);
      if (!page.more) break;
    }
    element.hidden = messageCount === 0;
    const limitNote = messageCount > MAX_MESSAGES && `the last ${MAX_MESSAGES} are shown`;
    setText(totals, joinPresent([pluralize(messageCount, "message"), formatUsage(totalUsage), limitNote]));
  }

  /** @param {ProgressDelta} progress */
  function addProgress({ executionId, step, attempt, delta }) {
    const stepName = step.split("#")[0];
    if (stepName !== "model") return;
    const key = keyOf(executionId, step, attempt);
    const earlierText = key === draftKey ? draft.textContent : "";
    draftKey = key;
    draft.textContent = truncate(earlierText + delta, MAX_MESSAGE_CHARS);
  }

  const loader = createLoader(signal, errors, loadNewMessages);
  return { element, refresh: loader.loadSoon, addProgress };
}
