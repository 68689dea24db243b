// What an agent and its user have said, and what that has cost.

/** The latest are shown, and each text is cut, so that a long conversation stays quick. */
const MESSAGES_SHOWN = 200;
const MESSAGE_CHARS = 20_000;

/** @param {Said} said */
function messageView({ role, text, tool, model, usage, images, isError }, /** @type {Json[]} */ calls) {
  const cost = usage && usageText({ tokens: usage.inputTokens + usage.outputTokens, costUsd: usage.costUsd });
  const about = [model, images && plural(images, "image"), cost].filter(Boolean).join(" · ");
  const heading = [h("strong", tool ?? role), " ", h("span.muted.small", about)];
  const words = !!text && h("p.words", clip(text, MESSAGE_CHARS));
  const asked = calls.map((call) => {
    const fields = membersOf(call);
    return h(
      "div",
      h("code", `→ ${JSON.parse(fields.get("tool") ?? '""')}`),
      jsonView(fields.get("input") ?? "null"),
    );
  });
  const tone = isError || role === "error" ? "bad" : role === "user" ? "busy" : "idle";
  return role === "tool"
    ? h(`details.message.${tone}`, h("summary", heading), words)
    : h(`div.message.${tone}`, h("div", heading), words, asked);
}

/** A card that stays hidden unless the chain is an agent's. @param {string} id @param {AbortSignal} signal */
function transcript(id, signal) {
  const [total, list, live] = [h("p.muted"), h("div.stack"), h("p.words.muted")];
  const problem = h("p.problem", { role: "alert" });
  const element = Object.assign(card("Transcript", h("div.stack", total, list, live, problem)), {
    hidden: true,
  });
  /** Undefined once it is known to be no agent. @type {string | undefined} */
  let cursor = "0:0";
  let [tokens, costUsd, messages, speaker] = [0, 0, 0, ""];

  const load = loader(signal, problem, async () => {
    for (let more = true; more && cursor;) {
      /** @type {TranscriptPage} */
      const page = await get(`${executionPath(id)}/transcript${queryOf({ cursor })}`, signal);
      ({ cursor, more } = page);
      for (const { payload } of page.messages) {
        /** @type {Said} */
        const said = JSON.parse(payload);
        tokens += (said.usage?.inputTokens ?? 0) + (said.usage?.outputTokens ?? 0);
        costUsd += said.usage?.costUsd ?? 0;
        list.append(messageView(said, [...membersOf(membersOf(payload).get("toolCalls")).values()]));
        if (++messages > MESSAGES_SHOWN) list.firstElementChild?.remove();
        if (said.role !== "user") live.textContent = "";
      }
    }
    element.hidden = messages === 0;
    const shown = messages > MESSAGES_SHOWN && `the last ${MESSAGES_SHOWN} are shown`;
    setText(
      total,
      [plural(messages, "message"), usageText({ tokens, costUsd }), shown].filter(Boolean).join(" · "),
    );
  });

  /** @param {Delta} progress */
  function addProgress({ executionId, step, attempt, delta }) {
    if (step.split("#")[0] !== "model") return;
    const previous = speaker;
    speaker = keyOf(executionId, step, attempt);
    live.textContent = clip((speaker === previous ? live.textContent : "") + delta, MESSAGE_CHARS);
  }

  return { element, refresh: load.soon, addProgress };
}
