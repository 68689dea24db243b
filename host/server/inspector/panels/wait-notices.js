// Notices that say what an execution waits on or why it failed, with the forms that let it go on.
//
// Each notice takes `canAct`. It is false for a past state and for an imported execution, whose notices have
// no forms and no commands.

/** @import { ExecutionState, JsonText, Wait } from "inspector/api/types.js" */
/** @import { Child } from "inspector/ui/dom.js" */
/** @import { Keyed } from "inspector/ui/sync.js" */
import { postToExecution } from "inspector/api/client.js";
import { splitId } from "inspector/api/ids.js";
import { jsonObject } from "inspector/api/json.js";
import { isAllowed } from "inspector/api/session.js";
import { DIVERGED } from "inspector/api/status.js";
import { cliCommand } from "inspector/ui/command.js";
import { button, field } from "inspector/ui/controls.js";
import { h } from "inspector/ui/dom.js";
import { answerEditor, jsonEditor } from "inspector/ui/editors.js";
import { failureView, MAX_ERROR_CHARS, messageBlock } from "inspector/ui/errors.js";
import { truncate } from "inspector/ui/format.js";
import { actionForm, confirmAction, showToast } from "inspector/ui/forms.js";
import { jsonView } from "inspector/ui/json-view.js";
import { notice } from "inspector/ui/layout.js";
import { executionLink } from "inspector/ui/links.js";
import { keyed, keyOf } from "inspector/ui/sync.js";
import { relativeTime } from "inspector/ui/time.js";

/** @type {Record<string, string>} */
const DELIVERY_MESSAGES = {
  delivered: "The flow has received the answer.",
  queued: "The answer is stored. The flow is waiting on something else first.",
  "too-late": "Too late: the gate closed before the answer reached it.",
};

/**
 * The causes of a block, by the name that the execution waits on.
 * @type {Record<string, {title: string, advice: string}>}
 */
const BLOCK_CAUSES = {
  [DIVERGED]: {
    title: "It has diverged",
    advice: "Nothing has run since the divergence. Retry with a module that replays this log.",
  },
  __loom_limit__: {
    title: "The flow exceeded a limit",
    advice: "Raise the limit and deploy, then retry.",
  },
  __loom_quarantined__: {
    title: "Quarantined after repeated crashes",
    advice: "Retry once you know the cause.",
  },
  __loom_blocked__: {
    title: "Blocked",
    advice: "Supply what is missing, then retry.",
  },
};

/**
 * @param {Wait} wait
 * @param {boolean} canAct
 */
function gateNotice(
  { executionId, on: gate, until, view, viewDigest, answerSchema, correlationKey },
  canAct,
) {
  const editor = answerEditor(answerSchema);
  async function sendAnswer() {
    const body = jsonObject([
      ["gate", JSON.stringify(gate)],
      ["viewDigest", JSON.stringify(viewDigest)],
      ["wait", JSON.stringify("2s")],
      ["payload", editor.read()],
    ]);
    const { delivery } = await postToExecution(executionId, "resume", body);
    showToast(DELIVERY_MESSAGES[delivery] ?? "The answer is stored.");
  }
  const buttons = h("div.row", h("button.primary", "Send answer"), editor.toggle);
  const form = canAct && isAllowed("answer") && actionForm(sendAnswer, editor.element, buttons);

  // The command numbers the gate. With a bare name, repeating the command could answer a later gate too.
  const numberedGate = gate.includes("#") ? gate : `${gate}#0`;
  const command = canAct && cliCommand("resume", [executionId, numberedGate], "--payload JSON");

  const title = ["Gate ", h("code", gate), canAct ? " needs an answer" : " was open"];
  const aside = [correlationKey && `key ${correlationKey} `, !!until && ["closes ", relativeTime(until)]];
  const question = h("div.stack", view && jsonView(view), command);
  return notice({ tone: "wait", title, aside }, h("div.halves", question, form));
}

/**
 * @param {Wait} wait
 * @param {boolean} canAct
 */
function messageNotice({ executionId, on: topic }, canAct) {
  const editor = jsonEditor("Message, as JSON");
  async function sendMessage() {
    const body = jsonObject([
      ["topic", JSON.stringify(topic)],
      ["payload", editor.read()],
    ]);
    await postToExecution(executionId, "messages", body);
    editor.textarea.value = "";
    showToast("The message is stored.");
  }
  const buttons = h("div.row", h("button", "Send message"));
  const form = isAllowed("send") && actionForm(sendMessage, editor.element, buttons);
  const command = cliCommand("send", [executionId, topic], "--payload JSON");
  const title = ["Waiting for a message on ", h("code", topic)];
  return notice({ tone: "idle", title }, canAct && h("div.halves", h("div", command), form));
}

/**
 * @param {Wait} wait
 * @param {boolean} canAct
 */
function requestNotice({ executionId, message }, canAct) {
  const command = canAct && cliCommand("call", [executionId, "NAME"], "--payload JSON");
  return notice(
    { tone: "idle", title: "Waiting for a request", aside: truncate(message ?? "", 500) },
    command,
  );
}

/**
 * The content of a dialog that asks for a verdict on a step.
 * @typedef {{body: Child, readVerdict: () => JsonText}} VerdictPrompt
 */

/**
 * @param {boolean} isInDoubt
 * @returns {VerdictPrompt}
 */
function retryPrompt(isInDoubt) {
  const text = isInDoubt
    ? "If the last attempt took effect, the effect may happen twice."
    : "The step gets another attempt.";
  return { body: h("p", text), readVerdict: () => JSON.stringify({ retry: true }) };
}

/** @returns {VerdictPrompt} */
function successPrompt() {
  const editor = jsonEditor("The step's output, as JSON");
  return { body: editor.element, readVerdict: () => jsonObject([["output", editor.read()]]) };
}

/** @returns {VerdictPrompt} */
function failurePrompt() {
  const message = h("input", { required: true });
  return {
    body: field("Error message for the flow", message),
    readVerdict: () => JSON.stringify({ fail: message.value }),
  };
}

/**
 * Offers one verdict on a step, as a button and as a command.
 * @param {Wait} wait
 * @param {string} label
 * @param {string} flags The flags that give this verdict to `loom resolve`.
 * @param {() => VerdictPrompt} makePrompt
 */
function verdictRemedy({ executionId, on: step, viewDigest }, label, flags, makePrompt) {
  function openDialog() {
    const prompt = makePrompt();
    confirmAction({
      title: `${label}: ${step}`,
      body: prompt.body,
      submit: h("button.primary", label),
      async action() {
        const body = jsonObject([
          ["step", JSON.stringify(step)],
          // The digest ties the verdict to the attempt that this dialog was opened for.
          ["viewDigest", JSON.stringify(viewDigest)],
          ["verdict", prompt.readVerdict()],
        ]);
        await postToExecution(executionId, "resolve", body);
        showToast("The step is resolved.");
      },
    });
  }
  return h("div.remedy", [
    isAllowed("resolve") && button(label, openDialog),
    cliCommand("resolve", [executionId, step], `--view-digest ${viewDigest} ${flags}`),
  ]);
}

/**
 * Shows a step that is in doubt or has run out of attempts.
 * @param {Wait} wait
 * @param {boolean} canAct
 */
function verdictNotice(wait, canAct) {
  const isInDoubt = wait.reason === "in-doubt";
  const title = ["Step ", h("code", wait.on), isInDoubt ? " is in doubt" : " has run out of attempts"];
  const remedies = canAct && [
    isInDoubt && h("p", "The step may have taken effect. Check the other system, then say what happened."),
    verdictRemedy(wait, "Run it again", "--retry", () => retryPrompt(isInDoubt)),
    verdictRemedy(wait, "Mark succeeded", "--output JSON", successPrompt),
    verdictRemedy(wait, "Mark failed", "--fail MESSAGE", failurePrompt),
  ];
  return notice({ tone: "bad", title }, messageBlock(wait.message ?? ""), remedies);
}

/**
 * Offers to retry an execution that is blocked or has failed.
 * @param {string} id
 */
function retryRemedy(id) {
  async function retry() {
    await postToExecution(id, "retry", "{}");
    showToast("The execution is being retried.");
  }
  const submit = isAllowed("resolve") && h("button", "Retry");
  return actionForm(retry, h("div.remedy", submit, cliCommand("retry", [splitId(id).chain])));
}

/**
 * @param {string} heading
 * @param {string} text
 */
function divergenceSide(heading, text = "nothing") {
  return h("div.stack", h("h3", heading), h("pre.message", truncate(text, MAX_ERROR_CHARS)));
}

/**
 * @param {Wait} wait
 * @param {boolean} canAct
 */
function blockedNotice({ executionId, on: cause, message = "", expected, actual }, canAct) {
  const { title, advice } = BLOCK_CAUSES[cause] ?? BLOCK_CAUSES.__loom_blocked__;
  const hasDiverged = cause === DIVERGED;
  const divergence =
    hasDiverged &&
    h("div.halves", [
      divergenceSide("Expected: what the log has", expected),
      divergenceSide("Actual: what the code did", actual),
    ]);
  const remedies = canAct && [
    h("p.muted", advice),
    hasDiverged && cliCommand("retry", [executionId], "--module FILE"),
    retryRemedy(executionId),
  ];
  return notice({ tone: "bad", title }, h("p", truncate(message, MAX_ERROR_CHARS)), divergence, remedies);
}

/**
 * Describes a wait that needs no action on this page.
 * @param {Wait} wait
 */
function passiveWaitLine({ reason, on, until, child, message }) {
  if (child) return h("li", "Waiting for the child ", executionLink(child));
  const name = h("code", on);
  if (reason === "paused") {
    return h(
      "li",
      name,
      " is paused. ",
      isAllowed("operate") && h("a", { href: "#/tools" }, "See the pauses"),
    );
  }
  const time = !!until && relativeTime(until);
  if (reason === "queued") return h("li", name, ` is queued: ${message}`);
  if (reason === "worker") return h("li", "Step ", name, ` waits for a worker: ${message}`);
  if (reason === "call") return h("li", "Step ", name, " waits for the reply to its call");
  if (reason === "delayed") return h("li", "The start is delayed, and begins ", time);
  if (reason === "backoff") return h("li", "Step ", name, " will be retried ", time);
  return h("li", "Timer ", name, " fires ", time);
}

/**
 * The waits that get a notice of their own, by reason.
 * @type {Record<string, (wait: Wait, canAct: boolean) => HTMLElement>}
 */
const NOTICE_BUILDERS = {
  gate: gateNotice,
  message: messageNotice,
  request: requestNotice,
  "in-doubt": verdictNotice,
  exhausted: verdictNotice,
  blocked: blockedNotice,
};

/**
 * @param {ExecutionState} state
 * @param {boolean} canAct
 * @returns {Keyed[]}
 */
export function waitNotices({ executionId, status, error, waiting }, canAct) {
  const notices = [];
  /** @type {Wait[]} */
  const passiveWaits = [];
  const seenKeys = new Set();
  for (const wait of waiting) {
    const buildNotice = NOTICE_BUILDERS[wait.reason];
    if (!buildNotice) {
      passiveWaits.push(wait);
      continue;
    }
    // Several receives may wait on one topic, and they share one notice.
    const key = keyOf(wait);
    if (!seenKeys.has(key)) notices.push(keyed(key, () => buildNotice(wait, canAct)));
    seenKeys.add(key);
  }

  if (passiveWaits.length > 0) {
    notices.push(keyed(keyOf(passiveWaits), () => h("ul.card.waits", passiveWaits.map(passiveWaitLine))));
  }
  if (error) {
    const buildNotice = () => {
      if (status !== "failed") return notice({ tone: "idle", title: "It was cancelled" }, failureView(error));
      return notice(
        { tone: "bad", title: "It failed" },
        failureView(error),
        canAct && retryRemedy(executionId),
      );
    };
    notices.push(keyed(keyOf(executionId, error), buildNotice));
  }
  return notices;
}
