// `node:module`, through which an ES module can use `require`.

import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import * as namespace from "./module.ts";

const NAMES = `assert assert/strict async_hooks buffer child_process cluster console constants crypto dgram
  diagnostics_channel dns dns/promises domain events fs fs/promises http http2 https inspector inspector/promises
  module net os path path/posix path/win32 perf_hooks process punycode querystring readline readline/promises repl
  stream stream/consumers stream/promises stream/web string_decoder sys timers timers/promises tls trace_events tty
  url util util/types v8 vm wasi worker_threads zlib`;
/** These modules have no name without the prefix. */
const PREFIXED_NAMES = ["node:sqlite", "node:test"];

const missing = unsupportedExports(
  "module",
  "Loom finds all of a script's modules when it builds the script",
);

export { createRequire } from "../commonjs.ts";
export const builtinModules = NAMES.split(/\s+/);
export const globalPaths: string[] = [];
export const findSourceMap = (): undefined => undefined;
export const { Module, SourceMap, register, registerHooks, runMain, syncBuiltinESMExports } = missing;

export function isBuiltin(name: string): boolean {
  return PREFIXED_NAMES.includes(name) || builtinModules.includes(name.replace(/^node:/, ""));
}

export default Object.assign(Module, defaultExport(namespace));
