// Showing points in time. Each one is given in milliseconds since the Unix epoch.

import { h, setText } from "inspector/ui/dom.js";

const UNITS = [
  { name: "d", seconds: 86_400 },
  { name: "h", seconds: 3600 },
  { name: "min", seconds: 60 },
  { name: "s", seconds: 1 },
];

/** @param {number} time */
export function formatTimestamp(time) {
  const iso = new Date(time).toJSON();
  // A timer can be set for a later time than a `Date` can hold.
  if (iso === null) return "never";
  return iso.replace("T", " ").replace("Z", " UTC");
}

/** @param {number} time */
function formatRelativeTime(time) {
  const now = Date.now();
  const seconds = Math.abs(time - now) / 1000;
  const unit = UNITS.find((candidate) => seconds >= candidate.seconds);
  if (!unit) return "now";
  const distance = `${Math.round(seconds / unit.seconds)} ${unit.name}`;
  return time > now ? `in ${distance}` : `${distance} ago`;
}

/**
 * Makes an element such as "5 min ago", which `refreshRelativeTimes` keeps up to date.
 * @param {number} time
 */
export function relativeTime(time) {
  const element = h("time", { title: formatTimestamp(time) }, formatRelativeTime(time));
  element.dataset.time = String(time);
  return element;
}

export function refreshRelativeTimes() {
  for (const element of document.querySelectorAll("time")) {
    setText(element, formatRelativeTime(Number(element.dataset.time)));
  }
}
