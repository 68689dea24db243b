// What all of the web's classes have in common: how they convert their arguments, and the shape of their
// prototypes. The Web IDL standard sets these rules.

/** The SDK passes this to a constructor that scripts may not call. */
export const internal = Symbol("internal");
/** The key of the method that copies an object for `structuredClone`. */
export const cloneSelf = Symbol("cloneSelf");
/** An object with this key stays the same object when it is transferred, as there is only one realm. */
export const isTransferable = Symbol("isTransferable");
/** The key of the method that tells `console` and `util.inspect` how to show an object. */
export const customInspect = Symbol.for("nodejs.util.inspect.custom");

type Class = { name: string; prototype: object };
type Inspect = (value: unknown, options: object) => string;

export function checkInternal(key: unknown): void {
  if (key !== internal) throw new TypeError("Illegal constructor");
}

export function requireArguments(given: number, needed: number): void {
  if (given < needed) throw new TypeError(`expected at least ${needed} argument(s), but got ${given}`);
}

export function isObject(value: unknown): value is object {
  return Object(value) === value;
}

/** Converts `value` to text, and replaces each lone surrogate with U+FFFD. */
export function wellFormed(value: unknown): string {
  return `${value}`.toWellFormed();
}

export function toOptions<T extends object>(options: T | null | undefined): Partial<T> {
  if (options === undefined || options === null) return {};
  if (!isObject(options)) throw new TypeError(`the options must be an object, not ${typeof options}`);
  return options;
}

export function toChoice<T extends string>(label: string, value: unknown, choices: readonly T[]): T {
  const text = `${value}` as T;
  if (choices.includes(text)) return text;
  throw new TypeError(`\`${label}\` cannot be "${text}"; the choices are "${choices.join('", "')}"`);
}

export function toList<T>(label: string, values: Iterable<T>): T[] {
  if (!isObject(values)) throw new TypeError(`${label} must be an array or another iterable object`);
  return [...values];
}

export function defineHidden(target: object, key: PropertyKey, value: unknown): void {
  Object.defineProperty(target, key, { value, writable: true, configurable: true });
}

export function refuseClone(this: object): never {
  throw new DOMException(`a ${this.constructor.name} cannot be cloned`, "DataCloneError");
}

/** Returns what `console.log` shows of an object, which keeps its state in private fields. */
function visibleState(object: object): object {
  if (Symbol.iterator in object) return [...(object as Iterable<unknown>)];
  const state: Record<string, unknown> = {};
  for (const key in object) {
    // Reading `body` would create a stream.
    const value = key === "body" ? undefined : Reflect.get(object, key);
    if (value !== undefined && typeof value !== "function" && !/^[A-Z_]+$/.test(key)) state[key] = value;
  }
  return state;
}

function inspectSelf(this: object, depth: number, options: object, inspect: Inspect): string {
  const { name } = this.constructor;
  return depth < 0 ? `[${name}]` : `${name} ${inspect(visibleState(this), { ...options, depth })}`;
}

/** Makes the members of a class enumerable, and tells `toString`, `structuredClone` and `console` about it. */
export function defineInterface(type: Class): void {
  const { name, prototype } = type;
  for (const key of Object.getOwnPropertyNames(prototype)) {
    if (key !== "constructor") Object.defineProperty(prototype, key, { enumerable: true });
  }
  Object.defineProperty(prototype, Symbol.toStringTag, { value: name, configurable: true });
  defineHidden(prototype, customInspect, inspectSelf);
  if (!(cloneSelf in prototype)) defineHidden(prototype, cloneSelf, refuseClone);
}
