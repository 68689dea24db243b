// Writing numbers, durations and usage as text.

/** @import { Usage } from "inspector/api/types.js" */

/** @param {number} count */
export function formatCount(count) {
  return count.toLocaleString("en");
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function pluralize(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {string} text
 * @param {number} maxChars
 */
export function truncate(text, maxChars) {
  return text.length > maxChars ? `${text.slice(0, maxChars)}…` : text;
}

/**
 * Joins the parts that are not falsy.
 * @param {(string | 0 | false | undefined)[]} parts
 */
export function joinPresent(parts, separator = " · ") {
  return parts.filter(Boolean).join(separator);
}

/** @param {number} ms */
export function formatDuration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  // Anything longer would round to "60 s".
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))} s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  const days = Math.floor(hours / 24);
  if (hours === 0) return `${minutes} min ${seconds % 60} s`;
  if (days === 0) return `${hours} h ${minutes % 60} min`;
  return `${days} d ${hours % 24} h`;
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  return bytes < 10_000 ? `${formatCount(bytes)} B` : `${formatCount(Math.round(bytes / 1024))} KiB`;
}

/**
 * Lists the amounts that are not zero.
 * @param {Usage} usage
 */
export function formatUsage({ ms, bytes, tokens, costUsd }) {
  return joinPresent([
    ms && formatDuration(ms),
    bytes && formatBytes(bytes),
    tokens && `${formatCount(tokens)} tokens`,
    costUsd && `$${costUsd.toLocaleString("en", { maximumFractionDigits: 9 })}`,
  ]);
}
