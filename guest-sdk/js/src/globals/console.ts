// `console`. Every method prints to the same stream.
//
// Nearly every script mentions it, so it has a small formatter of its own. Node's is `util.inspect`, which is
// larger than the rest of a typical bundle.

import { formatError } from "../failure.ts";
import { consoleMethods } from "../node/internal/console.ts";

const MAX_DEPTH = 4;
const CUSTOM_INSPECT = Symbol.for("nodejs.util.inspect.custom");

function show(value: unknown, depth: number): string {
  if (typeof value === "string") return depth ? JSON.stringify(value) : value;
  if (typeof value === "function") return `[function ${value.name}]`;
  if (typeof value !== "object" || value === null || value instanceof RegExp) return String(value);
  if (value instanceof Error) return formatError(value);
  if (depth > MAX_DEPTH) return "…";
  if (value instanceof Date && Number.isNaN(value.getTime())) return "Invalid Date";
  // The class is found by its tag, because naming it would put it in every script that prints.
  if (Object.prototype.toString.call(value) === "[object URL]") return show(String(value), depth);
  // Packages use this method to keep their credentials out of logs.
  if (CUSTOM_INSPECT in value && typeof value[CUSTOM_INSPECT] === "function") {
    const options = { depth: MAX_DEPTH, stylize: (text: string) => text };
    const custom = value[CUSTOM_INSPECT](MAX_DEPTH - depth, options, (part: unknown) =>
      show(part, depth + 1),
    );
    if (custom !== value) return typeof custom === "string" ? custom : show(custom, depth + 1);
  }
  if ("toJSON" in value && typeof value.toJSON === "function") {
    const json = value.toJSON();
    if (json !== value) return show(json, depth);
  }
  if (Symbol.iterator in value && !("next" in value)) {
    const items = Array.from(value as Iterable<unknown>, (item) => show(item, depth + 1));
    return `${Array.isArray(value) ? "" : value.constructor.name}[${items.join(", ")}]`;
  }
  const fields = Object.entries(value).map(([key, field]) => ` ${key}: ${show(field, depth + 1)}`);
  return `{${fields.join(",")}${fields.length ? " " : ""}}`;
}

function format(...values: unknown[]): string {
  if (typeof values[0] === "string" && values.length > 1) {
    const template = values.shift() as string;
    const substitute = (placeholder: string): string => {
      if (placeholder === "%%") return "%";
      if (values.length === 0) return placeholder;
      const text = show(values.shift(), 0);
      if (placeholder === "%i") return String(Number.parseInt(text));
      // `%c` takes a style for a browser's console.
      return placeholder === "%c" ? "" : text;
    };
    const message = template.replace(/%[sdifoOjc%]/g, substitute);
    values.unshift(message);
  }
  return values.map((value) => show(value, 0)).join(" ");
}

const print = (text: string): void => __loom.print(text);

export const console = consoleMethods({
  print,
  printError: print,
  format,
  inspect: (value) => show(value, 1),
});
