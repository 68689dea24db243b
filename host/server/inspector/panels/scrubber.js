// The slider and buttons that choose an event in an execution's log.

import { button, clampPosition } from "inspector/ui/controls.js";
import { h, setText } from "inspector/ui/dom.js";
import { formatCount } from "inspector/ui/format.js";

/** @param {(sequence: number | undefined) => void} onSelect Receives undefined for the latest state. */
export function createScrubber(onSelect) {
  let position = 0;
  let maxPosition = 0;

  /** @param {number} sequence */
  function moveTo(sequence) {
    onSelect(clampPosition(sequence, maxPosition));
  }

  const slider = h("input.grow", { type: "range", min: 0, ariaLabel: "Move through the log" });
  slider.oninput = () => moveTo(slider.valueAsNumber);
  const input = h("input", { type: "number", min: 0, ariaLabel: "Sequence" });
  input.onchange = () => {
    if (input.value) moveTo(input.valueAsNumber);
  };
  const previous = button("‹", () => moveTo(position - 1), {
    ariaLabel: "Previous event",
    ariaKeyShortcuts: "[",
  });
  const next = button("›", () => moveTo(position + 1), { ariaLabel: "Next event", ariaKeyShortcuts: "]" });
  const total = h("span.muted");
  const latest = button("Latest", () => onSelect(undefined));

  /**
   * @param {number | undefined} selected
   * @param {number} lastSequence
   */
  function update(selected, lastSequence) {
    const isTyping = document.activeElement === input && input.value !== String(position);
    position = selected ?? lastSequence;
    maxPosition = lastSequence;
    slider.max = String(maxPosition);
    slider.value = String(position);
    if (!isTyping) input.value = String(position);
    setText(total, `of ${formatCount(maxPosition)}`);
    latest.ariaPressed = String(selected === undefined);
  }

  return { element: h("div.scrubber.row.small", slider, previous, input, next, total, latest), update };
}
