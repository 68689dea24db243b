// The cards beside the log. They show a state's values and, for a past state, what its last event changed.

/** @import { ExecutionState, JsonText, Transition } from "inspector/api/types.js" */
import { jsonFields } from "inspector/api/json.js";
import { displayStatus } from "inspector/api/status.js";
import { h } from "inspector/ui/dom.js";
import { formatCount } from "inspector/ui/format.js";
import { jsonView } from "inspector/ui/json-view.js";
import { card, factList } from "inspector/ui/layout.js";
import { statusPill } from "inspector/ui/pills.js";
import { keyed, keyOf } from "inspector/ui/sync.js";
import { formatTimestamp } from "inspector/ui/time.js";

/** @param {ExecutionState} state */
function pastStateBanner({ sequence, status, suspendedOn }) {
  const label = displayStatus(status, suspendedOn?.reason, suspendedOn?.on);
  return h("p.past-banner.row", `State after event ${formatCount(sequence)}`, statusPill(label));
}

/** @param {Transition} transition */
function transitionCard({ event, changes }) {
  const lines = changes.map(({ path, before, after }) =>
    h(
      "div.change",
      h("code", path),
      before && h("del", jsonView(before)),
      after && h("ins", jsonView(after)),
    ),
  );
  return card(
    `Event ${event.sequence}`,
    factList([
      ["Type", h("code", event.eventType)],
      ["Operation", event.metadata.id],
      ["By", event.metadata.by],
      ["Time", formatTimestamp(event.timestamp)],
    ]),
    h("details", h("summary", "Payload"), jsonView(event.payload)),
    h("h3", "What it changed"),
    lines.length > 0 ? lines : h("p.muted", "This event changed nothing that the state shows."),
  );
}

/**
 * @param {string} title
 * @param {JsonText} value
 */
function valueCard(title, value) {
  return keyed(keyOf(title, value), () => card(title, jsonView(value)));
}

/**
 * @param {ExecutionState} state
 * @param {Transition} [transition] Given only for a past state.
 */
export function stateCards(state, transition) {
  const cards = [];
  if (transition) {
    cards.push(keyed(`banner ${state.sequence}`, () => pastStateBanner(state)));
    cards.push(keyed(`transition ${state.sequence}`, () => transitionCard(transition)));
  }
  if (state.output) cards.push(valueCard("Output", state.output));
  for (const [name, value] of jsonFields(state.surfaces)) cards.push(valueCard(`Surface: ${name}`, value));
  cards.push(valueCard("Input", state.input));
  return cards;
}
