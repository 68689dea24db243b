// The layout that the Tools and Stats pages share: a report on the executions of a recent period.

/** @import { Stats } from "inspector/api/types.js" */
/** @import { Child } from "inspector/ui/dom.js" */
import { get } from "inspector/api/client.js";
import { queryString } from "inspector/api/paths.js";
import { button, select } from "inspector/ui/controls.js";
import { h } from "inspector/ui/dom.js";
import { errorBox } from "inspector/ui/errors.js";
import { createLoader } from "inspector/ui/loader.js";

const PERIODS = [
  { value: "1h", label: "Last hour" },
  { value: "1d", label: "Last day" },
  { value: "7d", label: "Last week" },
];

/**
 * A report refreshes only on demand, because the server reads the log of each execution in the period.
 * @param {string} title
 * @param {AbortSignal} signal
 * @param {(stats: Stats | undefined, reload: () => void) => Promise<Child> | Child} render
 *   Runs twice for each load: first without the statistics, and then with them.
 */
export function reportPage(title, signal, render) {
  const body = h("div");
  const errors = errorBox();
  const loader = createLoader(signal, errors, loadReport);
  const reload = loader.loadNow;
  const period = select(PERIODS, { value: "1d", ariaLabel: "Period", onchange: reload });

  async function loadReport() {
    // Content that needs no statistics, such as the button that lifts a pause, must not wait for them.
    body.replaceChildren(h("div.stack", await render(undefined, reload)));
    /** @type {Stats} */
    const stats = await get(`stats${queryString({ newerThan: period.value })}`, signal);
    const note =
      stats.truncated && h("p.muted", "There were too many executions to read, so the oldest are left out.");
    body.replaceChildren(h("div.stack", note, await render(stats, reload)));
  }

  loader.loadNow();
  return [h("div.title.row", h("h1.grow", title), period, button("Refresh", reload)), errors, body];
}
