// Schemas for inputs, outputs and answers: JSON Schemas, and Standard Schemas (standardschema.dev).
//
// The host checks values against a JSON Schema. A Standard Schema converts itself to one, but that
// leaves out its refinements, defaults and transforms. So the SDK also runs the schema on each value.

import type { StandardSchema } from "loom";
import { encode } from "./values.ts";

type Side = "input" | "output";
type Checked = { value: unknown; problem?: undefined } | { problem: string };

/** The result of `z.toJSONSchema` has a hidden `~standard`, but its user asked for a JSON Schema. */
export function isStandard(schema: unknown): schema is StandardSchema {
  if (Object(schema) !== schema || !("~standard" in (schema as object))) return false;
  const isPlain = Object.getPrototypeOf(schema) === Object.prototype;
  return !isPlain || Object.prototype.propertyIsEnumerable.call(schema, "~standard");
}

/** Refuses a library's schema where JSON is expected: as JSON it would be a schema that accepts anything. */
function checkIsJson(what: string, part: unknown): void {
  if (isStandard(part)) {
    throw new TypeError(
      `${what} is a plain object with a ${part["~standard"].vendor} schema inside; ` +
        "make the whole of it with that library, as in z.object({ … })",
    );
  }
  if (Object(part) !== part) return;
  const isData = Array.isArray(part) || [Object.prototype, null].includes(Object.getPrototypeOf(part));
  if (isData) for (const inner of Object.values(part as object)) checkIsJson(what, inner);
  else if (typeof (part as { toJSON?: unknown }).toJSON !== "function")
    throw new TypeError(`${what} is neither a JSON Schema nor a Standard Schema; convert it to one of them`);
}

/** The JSON Schema of what `schema` takes or gives. An error calls the schema `what`. */
export function toJsonSchema(what: string, schema: unknown, side: Side): unknown {
  if (!isStandard(schema)) {
    checkIsJson(what, schema);
    return schema;
  }
  const { vendor, jsonSchema } = schema["~standard"];
  const refusal = `${what} cannot be converted to a JSON Schema`;
  if (!jsonSchema) {
    const fix =
      vendor === "valibot"
        ? "wrap it in toStandardJsonSchema() from @valibot/to-json-schema"
        : "use one that implements Standard JSON Schema, as zod's full API does from 4.2, or give a JSON Schema";
    throw new TypeError(`${refusal}: this ${vendor} schema has no converter; ${fix}`);
  }
  try {
    return jsonSchema[side]({ target: "draft-2020-12" });
  } catch (error) {
    throw new TypeError(`${refusal}: ${error instanceof Error ? error.message : error}`);
  }
}

/** Runs `schema` on `value`. Gives what the schema makes of it, or why `what` does not fit. */
export async function check(
  what: string,
  schema: StandardSchema,
  side: Side,
  value: unknown,
): Promise<Checked> {
  const result = await schema["~standard"].validate(value);
  if (!result.issues) return { value: result.value };
  const problem = `${what} does not fit its schema`;
  // A library's message may quote the value.
  if (encode(toJsonSchema(what, schema, side)).includes('"x-sensitive":true')) return { problem };
  const issues = Array.from(result.issues, ({ message, path }) => {
    const keys = Array.from(path ?? [], (part) => String(typeof part === "object" ? part.key : part));
    return keys.length ? `at /${keys.join("/")}, ${message}` : message;
  });
  return { problem: `${problem}: ${issues.slice(0, 3).join("; ")}` };
}

/**
 * Refuses a successor's input that holds what `schema` made of this execution's, if the schema would change
 * that again. An amount that is turned into cents would otherwise grow with each successor.
 */
export async function checkParsedOnce(schema: StandardSchema, input: unknown, next: unknown): Promise<void> {
  const parsed = await schema["~standard"].validate(input);
  const parsedNext = await schema["~standard"].validate(next);
  if (parsed.issues || parsedNext.issues) return;
  const path = findParsedTwice([input, parsed.value, next, parsedNext.value], "");
  if (path === undefined) return;
  throw new TypeError(
    `continueAsNew was given the parsed value${path && ` at ${path}`}, which the inputSchema would transform ` +
      "again; give the value as a caller would",
  );
}

function findParsedTwice(versions: unknown[], path: string): string | undefined {
  const [input, parsed, next, parsedNext] = versions;
  if (Object(next) !== next) {
    const isChangedAgain = typeof parsedNext === typeof next && parsedNext !== next;
    return next === parsed && next !== input && isChangedAgain ? path : undefined;
  }
  for (const key of Object.keys(next as object)) {
    const parts = versions.map((version) => Object(version)[key]);
    const found = findParsedTwice(parts, `${path}/${key}`);
    if (found !== undefined) return found;
  }
  return undefined;
}
