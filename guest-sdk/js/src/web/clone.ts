// `structuredClone`, which message ports use too.

import { cloneSelf, defineHidden, isTransferable, requireArguments, toList, toOptions } from "./idl.ts";

type Copy = (value: unknown) => unknown;
type Fields = Record<string, unknown>;
type ViewClass = new (buffer: ArrayBufferLike, offset: number, length: number) => ArrayBufferView;

const ERROR_CLASSES = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];
const BOX_CLASSES = [Boolean, Number, String, BigInt];
const UNCLONABLE_CLASSES = [Promise, WeakMap, WeakSet, WeakRef, FinalizationRegistry, Symbol, Iterator];

function refuse(why: string): DOMException {
  return new DOMException(why, "DataCloneError");
}

function copyBuffer(buffer: ArrayBuffer): ArrayBuffer {
  if (buffer.detached) throw refuse("a detached ArrayBuffer cannot be cloned");
  const options = buffer.resizable ? { maxByteLength: buffer.maxByteLength } : undefined;
  const clone = new ArrayBuffer(buffer.byteLength, options);
  new Uint8Array(clone).set(new Uint8Array(buffer));
  return clone;
}

function copyView(view: ArrayBufferView, copy: Copy): ArrayBufferView {
  const buffer = copy(view.buffer) as ArrayBufferLike;
  if (view instanceof DataView) return new DataView(buffer, view.byteOffset, view.byteLength);
  // The tag names the built-in class, even for an instance of a subclass.
  const { [Symbol.toStringTag]: name, byteOffset, length } = view as Uint8Array;
  return new (Reflect.get(globalThis, name) as ViewClass)(buffer, byteOffset, length);
}

/** Copies an error, except for its cause. */
function copyError(error: Error): Error {
  const ErrorClass = ERROR_CLASSES.find(({ name }) => name === error.name) ?? Error;
  const message = Object.hasOwn(error, "message") ? error.message : undefined;
  const clone =
    error instanceof DOMException ? new DOMException(error.message, error.name) : new ErrorClass(message);
  defineHidden(clone, "stack", error.stack);
  return clone;
}

/** Copies an object, except for the values that it contains. */
function copyShell(value: object, copy: Copy): object {
  if (Array.isArray(value)) return Object.assign([], { length: value.length });
  if (Object.getPrototypeOf(value) === Object.prototype) return {};
  if (cloneSelf in value) return (value as { [cloneSelf](): object })[cloneSelf]();
  if (value instanceof Date) return new Date(value);
  if (value instanceof RegExp) return new RegExp(value.source, value.flags);
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (value instanceof Error) return copyError(value);
  if (value instanceof ArrayBuffer) return copyBuffer(value);
  if (value instanceof SharedArrayBuffer) return value;
  if (ArrayBuffer.isView(value)) return copyView(value, copy);
  const box = BOX_CLASSES.find((type) => value instanceof type);
  if (box) return Object(Reflect.apply(box.prototype.valueOf, value, []));
  const unclonable = UNCLONABLE_CLASSES.find((type) => value instanceof type);
  if (unclonable) throw refuse(`this ${unclonable.name} cannot be cloned`);
  return {};
}

/** Copies the values that `original` contains into `clone`, which came from `copyShell`. */
function copyContents(original: object, clone: object, copy: Copy): void {
  if (Array.isArray(clone) || Object.getPrototypeOf(clone) === Object.prototype) {
    for (const key of Object.keys(original)) {
      const value = copy((original as Fields)[key]);
      // An assignment to `__proto__` would set the prototype.
      if (key !== "__proto__") (clone as Fields)[key] = value;
      else Object.defineProperty(clone, key, { value, writable: true, enumerable: true, configurable: true });
    }
  } else if (clone instanceof Map) {
    for (const [key, value] of Map.prototype.entries.call(original)) clone.set(copy(key), copy(value));
  } else if (clone instanceof Set) {
    for (const value of Set.prototype.values.call(original)) clone.add(copy(value));
  } else if (clone instanceof Error && Object.hasOwn(original, "cause")) {
    defineHidden(clone, "cause", copy((original as Error).cause));
  }
}

export function toTransferList(options: { transfer?: Iterable<object> } | undefined): object[] {
  const { transfer = [] } = toOptions(options);
  const list = toList("`transfer`", transfer);
  if (new Set(list).size < list.length) throw refuse("`transfer` lists an object twice");
  for (const item of list) {
    const isUsable = item instanceof ArrayBuffer ? !item.detached : Reflect.get(item, isTransferable);
    if (!isUsable)
      throw refuse("only an ArrayBuffer that is not detached, or an open port, can be transferred");
  }
  return list;
}

export function cloneValue(root: unknown, transfer: object[]): unknown {
  const clones = new Map<object, object>();
  for (const item of transfer) {
    if (!(item instanceof ArrayBuffer)) clones.set(item, item);
  }
  const copy: Copy = (value) => {
    if (typeof value === "function" || typeof value === "symbol")
      throw refuse(`a ${typeof value} cannot be cloned`);
    if (typeof value !== "object" || value === null) return value;
    if (!clones.has(value)) clones.set(value, copyShell(value, copy));
    return clones.get(value);
  };
  const result = copy(root);
  // Iterating over a map also visits the entries that are added meanwhile. So depth costs no stack.
  for (const [original, clone] of clones) copyContents(original, clone, copy);
  // A buffer is detached only now, so that a failure leaves it usable.
  for (const item of transfer) {
    if (item instanceof ArrayBuffer) item.transfer(0);
  }
  return result;
}

export function structuredClone<T>(value: T, options: StructuredSerializeOptions | undefined = undefined): T {
  requireArguments(arguments.length, 1);
  return cloneValue(value, toTransferList(options)) as T;
}
