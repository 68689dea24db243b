// Cards, notices, tables and lists of facts.

/** @import { Child } from "inspector/ui/dom.js" */
/** @import { Tone } from "inspector/ui/pills.js" */
import { h } from "inspector/ui/dom.js";

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function card(title, ...children) {
  return h("section.card", { ariaLabel: title }, h("h2", title), children);
}

/**
 * Makes a card with no padding and no heading, for content that reaches its edges, such as a table.
 * @param {string} label The card's name for a screen reader.
 * @param {Child[]} children
 */
export function flushCard(label, ...children) {
  return h("section.card.flush", { ariaLabel: label }, children);
}

/**
 * Makes a coloured card that asks for the user's attention.
 * @param {{tone: Tone, title: Child, aside?: Child}} header The aside goes to the right of the title.
 * @param {Child[]} children
 */
export function notice({ tone, title, aside }, ...children) {
  const heading = h("h2", title);
  const header = h("header.row", heading, h("span.muted", aside));
  return h(`section.card.notice.${tone}`, { ariaLabel: heading.textContent }, header, children);
}

/**
 * Makes a table around a `tbody` that the caller fills.
 * @param {Child[]} headings
 * @param {HTMLElement} body
 */
export function table(headings, body) {
  const cells = headings.map((heading) => h("th", { scope: "col" }, heading));
  return h("div.scroll", h("table", h("thead", h("tr", cells)), body));
}

/**
 * @param {Child[]} headings
 * @param {Child[][]} rows
 */
export function staticTable(headings, rows) {
  const body = h("tbody");
  for (const row of rows) {
    const cells = row.map((cell) => h("td", cell));
    body.append(h("tr", cells));
  }
  return table(headings, body);
}

/**
 * Makes a card that holds a table. Returns undefined if there are no rows.
 * @param {string} title
 * @param {Child[]} headings
 * @param {Child[][]} rows
 */
export function tableCard(title, headings, rows) {
  if (rows.length === 0) return undefined;
  return flushCard(title, h("h2", title), staticTable(headings, rows));
}

/**
 * Lists labelled values. It leaves out the entries whose value is falsy.
 * @param {[label: string, value: Child][]} entries
 */
export function factList(entries) {
  const list = h("dl.facts");
  for (const [label, value] of entries) {
    if (value) list.append(h("div", h("dt", label), h("dd", value)));
  }
  return list;
}
