// How ids, times, statuses and commands are written.

/** @param {number} number */
function count(number) {
  return number.toLocaleString("en");
}

/** @param {number} number @param {string} noun */
function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {string} text @param {number} most */
function clip(text, most) {
  return text.length > most ? `${text.slice(0, most)}…` : text;
}

/** @param {number} ms */
function duration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))} s`;
  const seconds = Math.round(ms / 1000);
  const [minutes, hours, days] = [60, 3600, 86_400].map((unit) => Math.floor(seconds / unit));
  if (hours === 0) return `${minutes} min ${seconds % 60} s`;
  return days === 0 ? `${hours} h ${minutes % 60} min` : `${days} d ${hours % 24} h`;
}

/** @param {number} time */
function relative(time) {
  const seconds = Math.abs(time - Date.now()) / 1000;
  /** @type {[string, number][]} */
  const units = Object.entries({ d: 86_400, h: 3600, min: 60, s: 1 });
  const unit = units.find(([, size]) => seconds >= size);
  if (!unit) return "now";
  const text = `${Math.round(seconds / unit[1])} ${unit[0]}`;
  return time > Date.now() ? `in ${text}` : `${text} ago`;
}

/** @param {number} time */
function instant(time) {
  // A timer may be set for later than a `Date` can say.
  return new Date(time).toJSON()?.replace("T", " ").replace("Z", " UTC") ?? "never";
}

/** A time that `tickClocks` keeps current. @param {number} time */
function moment(time) {
  const element = h("time", { title: instant(time) }, relative(time));
  element.dataset.at = String(time);
  return element;
}

function tickClocks() {
  for (const element of document.querySelectorAll("time"))
    setText(element, relative(Number(element.dataset.at)));
}

/** @param {Partial<Usage>} usage */
function usageText({ ms, bytes, tokens, costUsd }) {
  const size = bytes && (bytes < 10_000 ? `${count(bytes)} B` : `${count(Math.round(bytes / 1024))} KiB`);
  const cost = costUsd && `$${costUsd.toLocaleString("en", { maximumFractionDigits: 9 })}`;
  return [ms && duration(ms), size, tokens && `${count(tokens)} tokens`, cost].filter(Boolean).join(" · ");
}

/** @type {Record<string, string>} */
const TONES = {
  completed: "good",
  running: "busy",
  suspended: "wait",
  paused: "wait",
  failed: "bad",
  blocked: "bad",
  diverged: "bad",
  exhausted: "bad",
  "in-doubt": "bad",
};

/** @param {string} status */
function pill(status) {
  return h(`span.pill.${TONES[status] ?? "idle"}`, status.replace("-", " "));
}

/** Says so when a suspended execution needs an operator. @param {string} status @param {string} [reason] @param {string} [on] */
function standing(status, reason = "", on = "") {
  if (status !== "suspended" || !TONES[reason]) return status;
  return on === "__loom_diverged__" ? "diverged" : reason;
}

/** @param {string} status */
function hasEnded(status) {
  return ["completed", "failed", "cancelled", "continued"].includes(status);
}

/** An id's chain, and its number in the chain if it has one. @param {string} id */
function splitId(id) {
  // `~~` ends a tenant's name.
  const match = /(?<!~)~(\d+)$/.exec(id);
  return match ? { chain: id.slice(0, match.index), generation: Number(match[1]) } : { chain: id };
}

/** Names this very execution, where a bare id names its chain's latest. @param {string} id */
function exactly(id) {
  const { chain, generation = 0 } = splitId(id);
  return `${chain}~${generation}`;
}

/** @param {object} fields */
function queryOf(fields) {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined && value !== "");
  return given.length > 0 ? `?${new URLSearchParams(given)}` : "";
}

/** @param {string} id */
function executionHref(id) {
  return `#/executions/${encodeURIComponent(id)}`;
}

/** @param {string} id @param {string} [label] */
function executionLink(id, label = id) {
  return h("a.id", { href: executionHref(id) }, label);
}

/** @param {string} fingerprint */
function moduleName(fingerprint) {
  return h("span.id", { title: fingerprint }, fingerprint.slice(7, 19));
}

/** A command that is safe to paste into a shell. @param {string} verb @param {string[]} names @param {string} [flags] */
function command(verb, names, flags = "") {
  const quoted = names.map((it) => (/^\w[\w./@:#~-]*$/.test(it) ? it : `'${it.replaceAll("'", "'\\''")}'`));
  const rest = names.some((it) => it.startsWith("-")) ? [flags, "--", ...quoted] : [...quoted, flags];
  const code = h("code", ["loom", verb, ...rest].filter(Boolean).join(" "));
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      toast("Copied.");
    } catch {
      // Plain HTTP has no clipboard.
      getSelection()?.selectAllChildren(code);
    }
  };
  return h("div.command.small", code, button("Copy", copy, { ariaLabel: "Copy the command" }));
}

/** @param {Failure} failure */
function failureView({ code, message, data }) {
  const text = h("pre.message", { tabIndex: 0 }, clip(message, 20_000));
  return h("div.stack", h("code.failure", clip(code, 500)), text, data && jsonView(data));
}
