// Checks and encodes the values that go to the host. A value that JSON would silently change is refused.

/**
 * JavaScript writes numbers of this size or more with an exponent, so nobody mistakes them for exact
 * integers.
 */
const EXPONENT_THRESHOLD = 1e21;

/** Caches `inheritedField` by prototype, because a large array often holds many instances of one class. */
const inheritedFields = new WeakMap<object, string | undefined>();

/**
 * Returns the name of a getter or a value that `object` inherits, if there is one. The object's type
 * includes such a field, but JSON leaves it out.
 */
function inheritedField(object: object): string | undefined {
  const prototype: object | null = Object.getPrototypeOf(object);
  if (prototype === null || prototype === Object.prototype) return undefined;
  if (!inheritedFields.has(prototype)) {
    const fields = Object.entries(Object.getOwnPropertyDescriptors(prototype));
    const found = fields.find(
      ([, field]) => field.get || (field.enumerable && typeof field.value !== "function"),
    );
    inheritedFields.set(prototype, found?.[0] ?? inheritedField(prototype));
  }
  return inheritedFields.get(prototype);
}

/** If JSON would lose some of the data in this instance of a class, returns advice on how to fix that. */
function adviceForInstance(instance: object): string | undefined {
  if (Object.getPrototypeOf(instance) === null) return undefined;
  const fix = "give it a toJSON method, or make it a plain object";
  const inherited = inheritedField(instance);
  if (inherited !== undefined) return `its \`${inherited}\` would be left out, so ${fix}`;
  return Object.keys(instance).length === 0 ? `it has no public field, so ${fix}` : undefined;
}

/** If JSON cannot hold this object, returns a message that says so and suggests a fix. */
function whyNotJson(value: object): string | undefined {
  if (Array.isArray(value)) return undefined;
  let advice: string | undefined;
  if (value instanceof Promise) {
    advice = "await it";
  } else if (value instanceof Error) {
    advice = "throw it, or pass its message";
  } else if (value instanceof ArrayBuffer || ArrayBuffer.isView(value)) {
    advice = "convert it to text, for example with toBase64()";
  } else if ("bodyUsed" in value) {
    advice = "read its body, for example with await response.json()";
  } else if (Symbol.iterator in value || value instanceof RegExp) {
    advice = "convert it to an array, text or a plain object";
  } else {
    advice = adviceForInstance(value);
  }
  if (advice === undefined) return undefined;
  const kind = value instanceof Promise ? "promise" : value.constructor?.name || "object";
  return `JSON cannot hold this ${kind}; ${advice}`;
}

/** A replacer for `JSON.stringify` that changes nothing, but throws on a value that JSON would change. */
function checkingReplacer(this: Record<string, unknown>, key: string, value: unknown): unknown {
  let problem: string | undefined;
  if (typeof value === "number") {
    if (!Number.isFinite(value)) {
      problem = `${value} is not a JSON number`;
    } else if (Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < EXPONENT_THRESHOLD) {
      problem = `${value} is beyond 2^53 - 1 and may have been rounded; use a BigInt, and read JSON with parseJson`;
    }
  } else if (value === null && this[key] instanceof Date) {
    problem = "the Date is not valid";
  } else if (
    typeof value === "object" &&
    value !== null &&
    Object.getPrototypeOf(value) !== Object.prototype
  ) {
    problem = whyNotJson(value);
  } else if (typeof value === "symbol") {
    problem = "JSON cannot hold a symbol; use text";
  } else if (typeof value === "function" && (key === "" || Array.isArray(this))) {
    // A function in an object is allowed. It is a method, and both JSON and the type `Json` leave it out.
    problem = "JSON cannot hold a function; call it";
  }
  if (problem) throw new TypeError(key ? `at \`${key}\`, ${problem}` : problem);
  return value;
}

export function encode(value: unknown): string {
  return JSON.stringify(value, checkingReplacer) ?? "null";
}

export function encodeIfAny(value: unknown): string | undefined {
  return value === undefined ? undefined : encode(value);
}

/**
 * Refuses a name that is not text or a number. `String` would accept any value, and different mistakes
 * would then share one name, such as "undefined".
 */
export function checkName(label: string, name: unknown): void {
  if (!["string", "number", "bigint"].includes(typeof name)) {
    throw new TypeError(`${label} must be text, not ${name}`);
  }
}

export function isPlainObject(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Returns the entries of an option that maps names to values. `label` names the option in errors. */
export function entriesOf<T>(label: string, table: Record<string, T> | undefined): [string, T][] {
  if (table === undefined) return [];
  if (!isPlainObject(table))
    throw new TypeError(`${label} must be a plain object, with one field for each name`);
  return Object.entries(table);
}

/**
 * Returns `options`, or throws if it is not an object or has a key that is not in `keys`. Loom does not
 * run a type checker, so a misspelt option would otherwise be ignored.
 */
export function checkOptions<T extends object>(
  label: string,
  options: T | undefined,
  keys: (keyof T & string)[],
): Partial<T> {
  if (options === undefined) return {};
  const isObject = typeof options === "object" && options !== null;
  const unexpected = isObject
    ? Object.keys(options).find((key) => !keys.includes(key as keyof T & string))
    : String(options);
  if (unexpected === undefined) return options;
  const expected = keys.length ? `{ ${keys.join(", ")} }` : "no options";
  throw new TypeError(`${label} takes ${expected}, not \`${unexpected}\``);
}
