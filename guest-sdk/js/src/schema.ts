// The schemas of inputs, outputs and answers. Each is a JSON Schema or a Standard Schema
// (standardschema.dev).
//
// The host checks values against a JSON Schema. A Standard Schema can convert itself to a JSON Schema,
// but its refinements, defaults and transforms then do not run. So the SDK also runs the Standard Schema
// on each value.

import type { Issue, StandardSchema } from "loom";
import { encode } from "./values.ts";

type Side = "input" | "output";
type Validated = { value: unknown; problem?: undefined } | { problem: string };

/** The result of `z.toJSONSchema` counts as a JSON Schema, although it has a non-enumerable `~standard`. */
export function isStandardSchema(schema: unknown): schema is StandardSchema {
  if (Object(schema) !== schema || !("~standard" in (schema as object))) return false;
  const isPlain = Object.getPrototypeOf(schema) === Object.prototype;
  return !isPlain || Object.prototype.propertyIsEnumerable.call(schema, "~standard");
}

/**
 * Throws if a JSON Schema contains anything but JSON, such as a library's schema. Written as JSON, that part
 * would become a schema that accepts every value.
 */
function checkIsJson(label: string, part: unknown): void {
  if (isStandardSchema(part)) {
    throw new TypeError(
      `${label} is a plain object with a ${part["~standard"].vendor} schema inside; ` +
        "build the whole schema with that library, as in z.object({ … })",
    );
  }
  if (Object(part) !== part) return;
  const isData = Array.isArray(part) || [Object.prototype, null].includes(Object.getPrototypeOf(part));
  if (isData) {
    for (const inner of Object.values(part as object)) checkIsJson(label, inner);
  } else if (typeof (part as { toJSON?: unknown }).toJSON !== "function") {
    throw new TypeError(`${label} is neither a JSON Schema nor a Standard Schema; convert it to one of them`);
  }
}

/** Returns the JSON Schema for the input or the output of `schema`. `label` names the schema in errors. */
export function toJsonSchema(label: string, schema: unknown, side: Side): unknown {
  if (!isStandardSchema(schema)) {
    checkIsJson(label, schema);
    return schema;
  }
  const { vendor, jsonSchema } = schema["~standard"];
  const message = `${label} cannot be converted to a JSON Schema`;
  if (!jsonSchema) {
    const fix =
      vendor === "valibot"
        ? "wrap it in toStandardJsonSchema() from @valibot/to-json-schema"
        : "use a schema that implements Standard JSON Schema, as zod's full API does from 4.2, or give a JSON Schema";
    throw new TypeError(`${message}: this ${vendor} schema has no converter; ${fix}`);
  }
  try {
    return jsonSchema[side]({ target: "draft-2020-12" });
  } catch (error) {
    throw new TypeError(`${message}: ${error instanceof Error ? error.message : error}`);
  }
}

/** Runs `schema` on `value`. Returns the parsed value, or else a message in which `label` names the value. */
export async function validate(
  label: string,
  schema: StandardSchema,
  side: Side,
  value: unknown,
): Promise<Validated> {
  const result = await schema["~standard"].validate(value);
  if (!result.issues) return { value: result.value };
  return { problem: describeIssues(label, schema, side, result.issues) };
}

/** Says why the value that `label` names does not fit `schema`. */
export function describeIssues(
  label: string,
  schema: StandardSchema,
  side: Side,
  found: readonly Issue[],
): string {
  const problem = `${label} does not fit its schema`;
  // A library's message may quote the value, so it is left out if the schema has a sensitive field.
  if (encode(toJsonSchema(label, schema, side)).includes('"x-sensitive":true')) return problem;
  const issues = Array.from(found, ({ message, path }) => {
    const keys = Array.from(path ?? [], (part) => String(typeof part === "object" ? part.key : part));
    return keys.length ? `at /${keys.join("/")}, ${message}` : message;
  });
  return `${problem}: ${issues.slice(0, 3).join("; ")}`;
}

/**
 * Throws if the successor's input `next` contains a value that `schema` parsed from this execution's
 * `input`, and that the schema would transform again. For example, an amount that the schema converts
 * to cents would otherwise grow with each successor.
 */
export async function checkNotParsedTwice(
  schema: StandardSchema,
  input: unknown,
  next: unknown,
): Promise<void> {
  const parsed = await schema["~standard"].validate(input);
  const parsedNext = await schema["~standard"].validate(next);
  if (parsed.issues || parsedNext.issues) return;
  const path = findParsedTwice(input, parsed.value, next, parsedNext.value, "");
  if (path === undefined) return;
  throw new TypeError(
    `continueAsNew was given the parsed value${path && ` at ${path}`}, which the inputSchema would transform ` +
      "again; pass the unparsed value, as a caller would",
  );
}

/**
 * Walks the four values together, and returns the path of the first field that would be transformed twice.
 */
function findParsedTwice(
  input: unknown,
  parsed: unknown,
  next: unknown,
  parsedNext: unknown,
  path: string,
): string | undefined {
  if (Object(next) !== next) {
    const isChangedAgain = typeof parsedNext === typeof next && parsedNext !== next;
    return next === parsed && next !== input && isChangedAgain ? path : undefined;
  }
  for (const key of Object.keys(next as object)) {
    const found = findParsedTwice(
      Object(input)[key],
      Object(parsed)[key],
      Object(next)[key],
      Object(parsedNext)[key],
      `${path}/${key}`,
    );
    if (found !== undefined) return found;
  }
  return undefined;
}
