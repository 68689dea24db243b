// The views of one execution, each in a card.
//
// The page reads each frame and passes it to the element. If every element followed its view by itself, their
// streams would use up the six connections that a browser opens to a server.

/** @import { ProgressDelta, ViewSummary } from "inspector/api/types.js" */
import { get } from "inspector/api/client.js";
import { queryString, viewPath } from "inspector/api/paths.js";
import { h } from "inspector/ui/dom.js";
import { errorBox } from "inspector/ui/errors.js";
import { card } from "inspector/ui/layout.js";
import { createLoader } from "inspector/ui/loader.js";
import { viewElement } from "inspector/ui/view.js";

/**
 * @param {string} name
 * @param {string} execution
 * @param {AbortSignal} signal
 */
function createViewCard(name, execution, signal) {
  const view = viewElement({ execution, action: `v1/${viewPath(name)}/actions` });
  const errors = errorBox();
  const element = card(`View: ${name}`, view, errors);
  element.hidden = true;

  async function load() {
    // The card also has to show an error, so it appears even if the request fails.
    let isEmpty = false;
    try {
      view.frame = await get(viewPath(name) + queryString({ execution }), signal);
      // A view is an empty column until its flow publishes a layout.
      const root = view.frame?.root;
      isEmpty = root?.type === "column" && root.children.length === 0;
    } finally {
      element.hidden = isEmpty;
    }
  }

  const loader = createLoader(signal, errors, load);
  // A refused action may have met a frame that this page has not read yet.
  view.addEventListener("loom-error", () => loader.loadSoon());
  loader.loadNow();
  return { element, view, refresh: loader.loadSoon };
}

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
export function createViewsPanel(id, signal) {
  const errors = errorBox();
  const element = h("div.stack.views", errors);
  /** @type {ReturnType<typeof createViewCard>[]} */
  let cards = [];

  const listLoader = createLoader(signal, errors, async () => {
    /** @type {{views: ViewSummary[]}} */
    const { views } = await get(`views${queryString({ execution: id })}`, signal);
    cards = views
      .filter((view) => !view.acrossExecutions)
      .map(({ name }) => createViewCard(name, id, signal));
    element.append(...cards.map((viewCard) => viewCard.element));
  });

  function refresh() {
    for (const viewCard of cards) viewCard.refresh();
  }

  /** @param {ProgressDelta} progress */
  function addProgress(progress) {
    for (const { view } of cards) view.addProgress(progress);
  }

  return { element, start: listLoader.loadNow, refresh, addProgress };
}
