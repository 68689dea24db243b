// Reuses formatters. Code such as `a.localeCompare(b, "de", { numeric: true })` asks for the same one on every call.

import type { Options } from "./options.ts";

const MAX_ENTRIES = 256;

type Create<T> = (locales: unknown, options: unknown) => T;

interface Entry<T> {
  value: T;
  locales: unknown;
  /** The name and then the value of each option. */
  fields: unknown[] | undefined;
}

function isPlainObject(value: unknown): value is Options {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

/** Compares without allocating, because this runs for every comparison of a sort. */
function hasFields(options: unknown, fields: unknown[] | undefined): boolean {
  if (options === undefined || fields === undefined) return options === fields;
  if (!isPlainObject(options)) return false;
  let index = 0;
  for (const name in options) {
    if (name !== fields[index++] || options[name] !== fields[index++]) return false;
  }
  return index === fields.length;
}

/** Returns a key for a list of primitives. Returns `undefined` for anything else, as it could change later. */
function keyOf(values: unknown[]): string | undefined {
  let key = "";
  for (const value of values) {
    if (typeof value === "string") key += `${value.length}:${value}`;
    else if (value === undefined || typeof value === "number" || typeof value === "boolean")
      key += `(${value})`;
    else return undefined;
  }
  return key;
}

/** Returns a function that works like `create`, but remembers its results. They must be immutable. */
export function cached<T>(create: Create<T>): Create<T> {
  const values = new Map<string, T>();
  let latest: Entry<T> | undefined;
  return (locales, options) => {
    if (latest && latest.locales === locales && hasFields(options, latest.fields)) return latest.value;
    if (options !== undefined && !isPlainObject(options)) return create(locales, options);
    const fields = options && Object.entries(options).flat();
    const isList = Array.isArray(locales);
    const key = keyOf([isList && locales.length, ...(isList ? locales : [locales]), ...(fields ?? [])]);
    if (key === undefined) return create(locales, options);
    let value = values.get(key);
    if (value === undefined) {
      value = create(locales, options);
      if (values.size === MAX_ENTRIES) values.clear();
      values.set(key, value);
    }
    if (!isList) latest = { value, locales, fields };
    return value;
  };
}
