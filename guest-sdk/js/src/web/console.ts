import { explain } from "../failure.ts";

const DEPTH = 4;

function show(value: unknown, depth: number): string {
  if (typeof value === "string") return depth ? JSON.stringify(value) : value;
  if (typeof value === "function") return `[function ${value.name}]`;
  if (typeof value !== "object" || value === null || value instanceof RegExp) return String(value);
  if (value instanceof Error) return explain(value);
  if (depth > DEPTH) return "…";
  if ("toJSON" in value && typeof value.toJSON === "function") return show(value.toJSON(), depth);
  if (Symbol.iterator in value && !("next" in value)) {
    const items = Array.from(value as Iterable<unknown>, (item) => show(item, depth + 1));
    return `${Array.isArray(value) ? "" : value.constructor.name}[${items.join(", ")}]`;
  }
  const fields = Object.entries(value).map(([key, field]) => ` ${key}: ${show(field, depth + 1)}`);
  return `{${fields.join(",")}${fields.length ? " " : ""}}`;
}

function log(...values: unknown[]): void {
  if (typeof values[0] === "string" && values.length > 1) {
    const fill = (mark: string): string =>
      mark === "%%" ? "%" : values.length ? show(values.shift(), 0) : mark;
    values.unshift((values.shift() as string).replace(/%[sdifoOj%]/g, fill));
  }
  __loom.print(values.map((value) => show(value, 0)).join(" "));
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
  assert: (condition, ...values) => void (condition || log("Assertion failed", ...values)),
};
