// What holds an execution up, and the forms that move it on.

/** @type {Record<string, string>} */
const DELIVERIES = {
  delivered: "The flow has the answer.",
  queued: "The answer is stored. The flow is waiting on something else first.",
  "too-late": "Too late: the gate closed before the answer reached it.",
};

/** @type {Record<string, [title: string, advice: string]>} */
const BLOCKS = {
  __loom_diverged__: ["It has diverged", "Nothing has run since. Go on with a module that replays this log."],
  __loom_limit__: ["The flow passed a limit", "Raise the limit and deploy, then retry."],
  __loom_quarantined__: ["Quarantined after repeated crashes", "Retry once the cause is known."],
  __loom_blocked__: ["Blocked", "Supply what is missing, then retry."],
};

/** @param {string} id @param {string} verb @param {Json} body */
function act(id, verb, body) {
  return post(`${executionPath(id)}/${verb}`, body);
}

/** @param {string} tone @param {Child} title @param {Child} aside @param {Child[]} children */
function notice(tone, title, aside, ...children) {
  const heading = h("h2", title);
  const head = h("header.row", heading, h("span.muted", aside));
  return h(`section.card.notice.${tone}`, { ariaLabel: heading.textContent }, head, children);
}

/** @param {Waiting} wait @param {boolean} isLive */
function gateNotice({ executionId, on, until, view, viewDigest, answerSchema, correlationKey }, isLive) {
  const editor = answerEditor(answerSchema);
  async function answer() {
    const fields = membersOf(JSON.stringify({ gate: on, viewDigest, wait: "2s" }));
    const { delivery } = await act(executionId, "resume", objectOf([...fields, ["payload", editor.read()]]));
    toast(DELIVERIES[delivery] ?? "The answer is stored.");
  }
  const buttons = h("div.row", h("button.primary", "Send answer"), editor.toggle);
  const form = isLive && may("answer") && actionForm(answer, editor.element, buttons);
  // A bare name would reach a later gate too, if the command were repeated.
  const cli = isLive && command("resume", [executionId, on.includes("#") ? on : `${on}#0`], "--payload JSON");
  const aside = [correlationKey && `key ${correlationKey} `, !!until && ["closes ", moment(until)]];
  const shown = h("div.stack", view && jsonView(view), cli);
  return notice(
    "wait",
    ["Gate ", h("code", on), isLive ? " needs an answer" : " was open"],
    aside,
    h("div.halves", shown, form),
  );
}

/** @param {Waiting} wait @param {boolean} isLive */
function messageNotice({ executionId, on }, isLive) {
  const editor = jsonEditor("Message, as JSON");
  async function send() {
    await act(executionId, "messages", `{"topic":${JSON.stringify(on)},"payload":${editor.read()}}`);
    editor.area.value = "";
    toast("The message is stored.");
  }
  const form = may("send") && actionForm(send, editor.element, h("div.row", h("button", "Send message")));
  const cli = command("send", [executionId, on], "--payload JSON");
  const body = isLive && h("div.halves", h("div", cli), form);
  return notice("idle", ["Waiting for a message on ", h("code", on)], "", body);
}

/** @param {Waiting} wait @param {boolean} isLive */
function verdictNotice({ executionId, on, reason, message = "", viewDigest }, isLive) {
  const isInDoubt = reason === "in-doubt";
  /** @param {string} label @param {string} flags @param {() => {body: Child, verdict: () => Json}} ask */
  function remedy(label, flags, ask) {
    const open = () => {
      const { body, verdict } = ask();
      confirmThen(`${label}: ${on}`, body, h("button.primary", label), async () => {
        // The digest binds the verdict to the attempt that this dialog was opened for.
        const seen = `"step":${JSON.stringify(on)},"viewDigest":${JSON.stringify(viewDigest)}`;
        await act(executionId, "resolve", `{${seen},"verdict":${verdict()}}`);
        toast("The step is resolved.");
      });
    };
    return h(
      "div.remedy",
      may("resolve") && button(label, open),
      command("resolve", [executionId, on], `--view-digest ${viewDigest} ${flags}`),
    );
  }
  const remedies = [
    remedy("Run it again", "--retry", () => ({
      body: h(
        "p",
        isInDoubt ? "If the last attempt took effect, it may do so twice." : "It gets another attempt.",
      ),
      verdict: () => '{"retry":true}',
    })),
    remedy("Mark succeeded", "--output JSON", () => {
      const { element, read } = jsonEditor("The step's output, as JSON");
      return { body: element, verdict: () => `{"output":${read()}}` };
    }),
    remedy("Mark failed", "--fail MESSAGE", () => {
      const input = h("input", { required: true });
      return {
        body: field("What the flow is told", input),
        verdict: () => JSON.stringify({ fail: input.value }),
      };
    }),
  ];
  const title = ["Step ", h("code", on), isInDoubt ? " is in doubt" : " has run out of attempts"];
  const advice =
    isInDoubt && h("p", "It may have taken effect. Check the other system, then say what happened.");
  const why = h("pre.message", { tabIndex: 0 }, clip(message, 20_000));
  return notice("bad", title, "", why, isLive && [advice, remedies]);
}

/** @param {string} id */
function retryRemedy(id) {
  const retry = () => act(id, "retry", "{}").then(() => toast("It is being retried."));
  const { chain } = splitId(id);
  const row = h("div.remedy", may("resolve") && h("button", "Retry"), command("retry", [chain]));
  return actionForm(retry, row);
}

/** @param {Waiting} wait @param {boolean} isLive */
function blockedNotice({ executionId, on, message = "", expected, actual }, isLive) {
  const [title, advice] = BLOCKS[on] ?? BLOCKS.__loom_blocked__;
  /** @param {string} heading @param {string} text */
  const side = (heading, text = "nothing") =>
    h("div.stack", h("h3", heading), h("pre.message", clip(text, 20_000)));
  const hasDiverged = on === "__loom_diverged__";
  return notice(
    "bad",
    title,
    "",
    h("p", clip(message, 20_000)),
    hasDiverged &&
      h("div.halves", side("Expected: the log has", expected), side("Actual: the code did", actual)),
    isLive && [
      h("p.muted", advice),
      hasDiverged && command("retry", [executionId], "--module FILE"),
      retryRemedy(executionId),
    ],
  );
}

/** A wait that needs nothing done here. @param {Waiting} wait */
function waitLine({ reason, on, until, child }) {
  const name = h("code", on);
  if (child) return h("li", "Waiting for the child ", executionLink(child));
  if (reason === "paused") {
    return h("li", name, " is paused. ", may("operate") && h("a", { href: "#/tools" }, "See the pauses"));
  }
  const words = reason === "backoff" ? ["Step ", name, " is tried again "] : ["Timer ", name, " fires "];
  return h("li", words, !!until && moment(until));
}

/** @type {Record<string, (wait: Waiting, isLive: boolean) => HTMLElement>} */
const NOTICES = {
  gate: gateNotice,
  message: messageNotice,
  "in-doubt": verdictNotice,
  exhausted: verdictNotice,
  blocked: blockedNotice,
};

/** @param {State} state @param {boolean} isLive Whether it is the present, which can be acted on. @returns {Keyed[]} */
function noticesOf({ executionId, status, error, waiting }, isLive) {
  /** @type {Keyed[]} */
  const notices = waiting
    .filter((wait) => NOTICES[wait.reason])
    .map((wait) => [keyOf(wait), () => NOTICES[wait.reason](wait, isLive)]);
  const others = waiting.filter((wait) => !NOTICES[wait.reason]);
  if (others.length > 0) notices.push([keyOf(others), () => h("ul.card.waits", others.map(waitLine))]);
  if (error) {
    const [tone, title] = status === "failed" ? ["bad", "It failed"] : ["idle", "It was cancelled"];
    const canRetry = isLive && status === "failed";
    const make = () => notice(tone, title, "", failureView(error), canRetry && retryRemedy(executionId));
    notices.push([keyOf(executionId, error), make]);
  }
  // Several receives may wait on one topic.
  return [...new Map(notices)];
}

/** @param {string} id */
function askToCancel(id) {
  const { chain } = splitId(id);
  const [reason, force] = [h("input"), h("input", { type: "checkbox" })];
  const body = [
    h("p", "The flow is told, and may undo its work. This cannot be taken back."),
    field("Reason (optional)", reason),
    h("label.row", force, "Stop it at once, with no cleanup"),
    command("cancel", [chain]),
  ];
  confirmThen(`Cancel ${chain}?`, body, h("button.danger", "Cancel execution"), async () => {
    await act(id, "cancel", JSON.stringify({ force: force.checked, reason: reason.value || undefined }));
    toast("It is being cancelled.");
  });
}
