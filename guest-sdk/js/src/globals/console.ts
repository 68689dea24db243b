// `console`. Every method prints to the same stream.

import { formatError } from "../failure.ts";

const MAX_DEPTH = 4;

function format(value: unknown, depth: number): string {
  if (typeof value === "string") return depth ? JSON.stringify(value) : value;
  if (typeof value === "function") return `[function ${value.name}]`;
  if (typeof value !== "object" || value === null || value instanceof RegExp) return String(value);
  if (value instanceof Error) return formatError(value);
  if (depth > MAX_DEPTH) return "…";
  if ("toJSON" in value && typeof value.toJSON === "function") return format(value.toJSON(), depth);
  if (Symbol.iterator in value && !("next" in value)) {
    const items = Array.from(value as Iterable<unknown>, (item) => format(item, depth + 1));
    return `${Array.isArray(value) ? "" : value.constructor.name}[${items.join(", ")}]`;
  }
  const fields = Object.entries(value).map(([key, field]) => ` ${key}: ${format(field, depth + 1)}`);
  return `{${fields.join(",")}${fields.length ? " " : ""}}`;
}

function log(...values: unknown[]): void {
  if (typeof values[0] === "string" && values.length > 1) {
    const template = values.shift() as string;
    const substitute = (placeholder: string): string => {
      if (placeholder === "%%") return "%";
      return values.length ? format(values.shift(), 0) : placeholder;
    };
    const message = template.replace(/%[sdifoOj%]/g, substitute);
    values.unshift(message);
  }
  __loom.print(values.map((value) => format(value, 0)).join(" "));
}

export const console: Record<string, typeof log> = {
  log,
  info: log,
  warn: log,
  error: log,
  debug: log,
  dir: (value) => log(value),
  table: log,
  trace: (...values) => log(Object.assign(new Error(values.join(" ")), { name: "Trace" })),
  assert: (condition, ...values) => {
    if (!condition) log("Assertion failed", ...values);
  },
};
