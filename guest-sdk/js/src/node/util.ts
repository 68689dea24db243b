// `node:util`.

import type { AnyFunction } from "./internal/async-resource.ts";
import { Buffer } from "./internal/buffer.ts";
import { checkFunction, checkString, codedError, invalidType } from "./internal/errors.ts";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import { format, inspect } from "./internal/inspect.ts";
import { emitWarning, env, nextTick, pid } from "./process.ts";
import * as namespace from "./util.ts";
import { isDate, isRegExp } from "./util/types.ts";

const CUSTOM_PROMISIFY = Symbol.for("nodejs.util.promisify.custom");

export { isDeepStrictEqual } from "./internal/deep-equal.ts";
export { format, formatWithOptions, inspect, stripVTControlCharacters } from "./internal/inspect.ts";
export { default as types } from "./util/types.ts";
export const { TextDecoder, TextEncoder } = globalThis;
export const {
  MIMEParams,
  MIMEType,
  diff,
  getCallSites,
  getSystemErrorMap,
  getSystemErrorMessage,
  getSystemErrorName,
  parseArgs,
  parseEnv,
  transferableAbortController,
  transferableAbortSignal,
} = unsupportedExports("util", "use an npm package that does the same");

export function promisify(original: AnyFunction): AnyFunction {
  checkFunction("original", original);
  const custom = Reflect.get(original, CUSTOM_PROMISIFY);
  if (custom) return custom;
  function promisified(this: unknown, ...values: unknown[]): Promise<unknown> {
    return new Promise((resolve, reject) => {
      original.call(this, ...values, (error: unknown, value: unknown) =>
        error ? reject(error) : resolve(value),
      );
    });
  }
  Object.setPrototypeOf(promisified, Object.getPrototypeOf(original));
  Object.defineProperty(promisified, CUSTOM_PROMISIFY, { value: promisified, configurable: true });
  return Object.defineProperties(promisified, Object.getOwnPropertyDescriptors(original));
}
promisify.custom = CUSTOM_PROMISIFY;

export function callbackify(original: AnyFunction): AnyFunction {
  checkFunction("original", original);
  return function (this: unknown, ...values: unknown[]): void {
    const last = values.pop() as AnyFunction;
    checkFunction("last argument", last);
    const callback = last.bind(this);
    const falsy = (reason: unknown): Error =>
      Object.assign(codedError(Error, "ERR_FALSY_VALUE_REJECTION", "Promise was rejected with falsy value"), {
        reason,
      });
    (original.apply(this, values) as Promise<unknown>).then(
      (value) => nextTick(callback, null, value),
      (error) => nextTick(callback, error || falsy(error)),
    );
  };
}

export function inherits(child: AnyFunction, parent: AnyFunction): void {
  if (parent?.prototype === undefined) throw invalidType("superCtor", "a constructor", parent);
  Object.defineProperty(child, "super_", { value: parent, writable: true, configurable: true });
  Object.setPrototypeOf(child.prototype, parent.prototype);
}

export function deprecate(original: AnyFunction, message: string, code?: string): AnyFunction {
  let hasWarned = false;
  function deprecated(this: unknown, ...values: unknown[]): unknown {
    if (!hasWarned) emitWarning(message, "DeprecationWarning", code);
    hasWarned = true;
    return new.target ? Reflect.construct(original, values, new.target) : original.apply(this, values);
  }
  if (original.prototype) deprecated.prototype = original.prototype;
  return Object.setPrototypeOf(deprecated, original);
}

/** The logger reads `NODE_DEBUG` when it is used, because packages create it when they load. */
export function debuglog(section: string): AnyFunction {
  const name = section.toUpperCase();
  const matches = (pattern: string): boolean =>
    new RegExp(`^${pattern.split("*").map(RegExp.escape).join(".*")}$`, "i").test(name);
  const isEnabled = (): boolean => env.NODE_DEBUG?.split(",").some(matches) ?? false;
  const logger = (...values: unknown[]): void => {
    if (isEnabled()) __loom.print(`${name} ${pid}: ${format(...values)}`);
  };
  return Object.defineProperty(logger, "enabled", { get: isEnabled, enumerable: true });
}
export const debug = debuglog;

/** As on Node, the text gets no style if the output is not a terminal, unless `validateStream` is false. */
export function styleText(styles: string | string[], text: string, { validateStream = true } = {}): string {
  checkString("text", text);
  let styled = text;
  for (const style of [styles].flat().toReversed()) {
    if (style === "none") continue;
    const codes = inspect.colors[style];
    if (!codes) throw codedError(TypeError, "ERR_INVALID_ARG_VALUE", `Unknown style: ${style}`);
    styled = `\u001b[${codes[0]}m${styled}\u001b[${codes[1]}m`;
  }
  return validateStream ? text : styled;
}

export async function aborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted)
    await new Promise((resolve) => signal.addEventListener("abort", resolve, { once: true }));
}

export const toUSVString = (text: unknown): string => `${text}`.toWellFormed();

// Node has deprecated or removed the rest, but older packages still call them.
export { isDate, isRegExp };
export const { isArray } = Array;
export const { isBuffer } = Buffer;
export const isBoolean = (value: unknown): boolean => typeof value === "boolean";
export const isError = (value: unknown): boolean => value instanceof Error;
export const isFunction = (value: unknown): boolean => typeof value === "function";
export const isNull = (value: unknown): boolean => value === null;
export const isNullOrUndefined = (value: unknown): boolean => value === null || value === undefined;
export const isNumber = (value: unknown): boolean => typeof value === "number";
export const isObject = (value: unknown): boolean => typeof value === "object" && value !== null;
export const isPrimitive = (value: unknown): boolean => Object(value) !== value;
export const isString = (value: unknown): boolean => typeof value === "string";
export const isSymbol = (value: unknown): boolean => typeof value === "symbol";
export const isUndefined = (value: unknown): boolean => value === undefined;
export const log = (...values: unknown[]): void => __loom.print(format(...values));
export const _extend = (target: object, source: unknown): object => Object.assign(target, source);

export default defaultExport(namespace);
