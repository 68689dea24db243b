// `node:util/types`.

import { defaultExport } from "../internal/exports.ts";
import * as namespace from "./types.ts";

type Test = (value: unknown) => boolean;

function hasClass(...names: string[]): Test {
  return (value) => names.includes(__loom.className(value)!);
}

function hasTag(tag: string): Test {
  return (value) => Object(value)[Symbol.toStringTag] === tag;
}

export const isAnyArrayBuffer = hasClass("ArrayBuffer", "SharedArrayBuffer");
export const isArgumentsObject = hasClass("Arguments");
export const isArrayBuffer = hasClass("ArrayBuffer");
export const isArrayBufferView: Test = ArrayBuffer.isView;
export const isAsyncFunction = hasClass("AsyncFunction", "AsyncGeneratorFunction");
export const isBigInt64Array = hasClass("BigInt64Array");
export const isBigIntObject = hasClass("BigInt");
export const isBigUint64Array = hasClass("BigUint64Array");
export const isBooleanObject = hasClass("Boolean");
export const isBoxedPrimitive = hasClass("BigInt", "Boolean", "Number", "String", "Symbol");
export const isCryptoKey = hasTag("CryptoKey");
export const isDataView = hasClass("DataView");
export const isDate = hasClass("Date");
export const isExternal: Test = () => false;
export const isFloat16Array = hasClass("Float16Array");
export const isFloat32Array = hasClass("Float32Array");
export const isFloat64Array = hasClass("Float64Array");
export const isGeneratorFunction = hasClass("GeneratorFunction", "AsyncGeneratorFunction");
export const isGeneratorObject = hasClass("Generator", "AsyncGenerator");
export const isInt16Array = hasClass("Int16Array");
export const isInt32Array = hasClass("Int32Array");
export const isInt8Array = hasClass("Int8Array");
export const isKeyObject = hasTag("KeyObject");
export const isMap = hasClass("Map");
export const isMapIterator = hasClass("Map Iterator");
export const isModuleNamespaceObject = hasTag("Module");
export const isNativeError = hasClass("Error");
export const isNumberObject = hasClass("Number");
export const isPromise = hasClass("Promise");
export const isProxy = hasClass("Proxy");
export const isRegExp = hasClass("RegExp");
export const isSet = hasClass("Set");
export const isSetIterator = hasClass("Set Iterator");
export const isSharedArrayBuffer = hasClass("SharedArrayBuffer");
export const isStringObject = hasClass("String");
export const isSymbolObject = hasClass("Symbol");
export const isTypedArray: Test = (value) => ArrayBuffer.isView(value) && !isDataView(value);
export const isUint16Array = hasClass("Uint16Array");
export const isUint32Array = hasClass("Uint32Array");
export const isUint8Array = hasClass("Uint8Array");
export const isUint8ClampedArray = hasClass("Uint8ClampedArray");
export const isWeakMap = hasClass("WeakMap");
export const isWeakSet = hasClass("WeakSet");

export default defaultExport(namespace);
