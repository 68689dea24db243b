// The script of an approval link's page. The server appends it to `inspector/view/loom-view.js`, and the two run as
// one module. So this file has a single top-level name, which that file does not use.

/** @import { Component, LoomView, ViewFrame } from "../inspector/view/loom-view.js" */

/**
 * What the server knows about the link. Only an open link has a frame.
 * @typedef {object} LinkData
 * @property {"open" | "closed" | "expired" | "invalid"} state
 * @property {string} [message]
 * @property {string} [for]
 * @property {number} [expiresAt]
 * @property {ViewFrame} [frame]
 */

function showLinkPage() {
  const TITLES = {
    answered: "Your answer was sent",
    refused: "Your answer was not recorded",
    closed: "This no longer needs an answer",
    expired: "This link has expired",
    invalid: "This link is not valid",
  };

  /** @param {string} selector */
  const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

  /**
   * Replaces the question with a final message.
   * @param {keyof typeof TITLES} state
   * @param {string} message
   */
  function showResult(state, message) {
    document.title = TITLES[state];
    find("#question").remove();
    find("#terms").remove();
    find("#result").dataset.state = state;
    find("#result").hidden = false;
    find("#result p").textContent = message;
    find("#result h1").textContent = TITLES[state];
    find("#result h1").focus();
  }

  /**
   * Returns the label of the button `id`, if it is in the tree.
   * @param {Component} component
   * @param {string} id
   * @returns {string | undefined}
   */
  function labelOf(component, id) {
    if (component.id === id && component.type === "button") return component.label;
    if (!("children" in component)) return undefined;
    return component.children.map((child) => labelOf(child, id)).find(Boolean);
  }

  /** @param {LinkData} link */
  function describeTerms(link) {
    const sentences = [];
    if (link.for) sentences.push(`This link is for ${link.for}.`);
    sentences.push("Anyone who has it can answer, once.");
    if (link.expiresAt) {
      const time = new Date(link.expiresAt).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
      sentences.push(`It expires on ${time}.`);
    }
    return sentences.join(" ");
  }

  /** @type {LinkData} */
  const link = JSON.parse(find("#data").textContent ?? "");
  const frame = link.frame;
  if (link.state !== "open" || !frame) {
    showResult(link.state === "open" ? "invalid" : link.state, link.message ?? "");
    return;
  }

  const view = /** @type {LoomView} */ (find("loom-view"));
  view.setAttribute("action", location.pathname);
  view.frame = frame;
  view.addEventListener("loom-outcome", (event) => {
    const { action, outcome } = /** @type {CustomEvent} */ (event).detail;
    if (outcome.status !== "accepted" && outcome.status !== "completed") return;
    const label = labelOf(frame.root, action.component);
    showResult("answered", `${label ? `You chose “${label}”. ` : ""}You can close this page.`);
  });
  view.addEventListener("loom-error", (event) => {
    // This page never gets a new frame, so after a conflict no other try can succeed.
    const { code, message } = /** @type {CustomEvent} */ (event).detail;
    if (code === "conflict") showResult("refused", message);
  });
  find("#terms").textContent = describeTerms(link);
  find("#question").hidden = false;
}

showLinkPage();
