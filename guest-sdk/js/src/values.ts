// Values on their way to the host. Whatever JSON would change in silence is refused.

/** From here up JavaScript writes an exponent, so nobody takes the number for an exact integer. */
const EXPONENT_FROM = 1e21;

/** By prototype, as a large array often holds instances of one class. */
const inheritedFields = new WeakMap<object, string | undefined>();

/** A getter or a value that `object` inherits. JSON leaves it out, though the object's type has it. */
function inheritedField(object: object): string | undefined {
  const prototype: object | null = Object.getPrototypeOf(object);
  if (prototype === null || prototype === Object.prototype) return undefined;
  if (!inheritedFields.has(prototype)) {
    const fields = Object.entries(Object.getOwnPropertyDescriptors(prototype));
    const found = fields.find(([, it]) => it.get || (it.enumerable && typeof it.value !== "function"));
    inheritedFields.set(prototype, found?.[0] ?? inheritedField(prototype));
  }
  return inheritedFields.get(prototype);
}

/** What to do about an instance of a class, if JSON would lose some of its data. */
function lostFields(instance: object): string | undefined {
  if (Object.getPrototypeOf(instance) === null) return undefined;
  const fix = "give it a toJSON method, or make it a plain object";
  const inherited = inheritedField(instance);
  if (inherited !== undefined) return `its \`${inherited}\` would be left out, so ${fix}`;
  return Object.keys(instance).length === 0 ? `it has no public field, so ${fix}` : undefined;
}

/** Why JSON cannot hold an object, if it cannot. */
function misfit(value: object): string | undefined {
  let fix: string | undefined;
  if (Array.isArray(value)) return undefined;
  else if (value instanceof Promise) fix = "await it";
  else if (value instanceof Error) fix = "throw it, or give its message";
  else if (value instanceof ArrayBuffer || ArrayBuffer.isView(value))
    fix = "make it text, as with toBase64()";
  else if ("bodyUsed" in value) fix = "read its body, as with await response.json()";
  else if (Symbol.iterator in value || value instanceof RegExp)
    fix = "make it an array, text or a plain object";
  else fix = lostFields(value);
  if (fix === undefined) return undefined;
  const kind = value instanceof Promise ? "promise" : value.constructor?.name || "object";
  return `JSON cannot hold this ${kind}; ${fix}`;
}

function check(this: Exports, key: string, value: unknown): unknown {
  let problem: string | undefined;
  if (typeof value === "number") {
    if (!Number.isFinite(value)) {
      problem = `${value} is not a JSON number`;
    } else if (Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < EXPONENT_FROM) {
      problem = `${value} is beyond 2^53 - 1 and may have been rounded; use a BigInt, and parseJson to read one`;
    }
  } else if (value === null && this[key] instanceof Date) {
    problem = "the Date is not valid";
  } else if (
    typeof value === "object" &&
    value !== null &&
    Object.getPrototypeOf(value) !== Object.prototype
  ) {
    problem = misfit(value);
  } else if (typeof value === "symbol") {
    problem = "JSON cannot hold a symbol; use text";
  } else if (typeof value === "function" && (key === "" || Array.isArray(this))) {
    // In an object it is a method, which JSON and the type `Json` both leave out.
    problem = "JSON cannot hold a function; call it";
  }
  if (problem) throw new TypeError(key ? `at \`${key}\`, ${problem}` : problem);
  return value;
}

export function encode(value: unknown): string {
  return JSON.stringify(value, check) ?? "null";
}

export function encodeIfAny(value: unknown): string | undefined {
  return value === undefined ? undefined : encode(value);
}

/** `String` would make a name of anything, and every mistake would get the same one, such as "undefined". */
export function checkName(what: string, name: unknown): void {
  if (!["string", "number", "bigint"].includes(typeof name))
    throw new TypeError(`${what} must be text, not ${name}`);
}

/** Types are not checked, and a misspelt option must not pass for a missing one. */
export function known<T extends object>(
  what: string,
  options: T | undefined,
  keys: (keyof T & string)[],
): Partial<T> {
  if (options === undefined) return {};
  const isObject = typeof options === "object" && options !== null;
  const stray = isObject
    ? Object.keys(options).find((key) => !keys.includes(key as keyof T & string))
    : String(options);
  if (stray === undefined) return options;
  throw new TypeError(
    `${what} takes ${keys.length ? `{ ${keys.join(", ")} }` : "no options"}, not \`${stray}\``,
  );
}
