// The parts of Node that Loom lacks. A package must be able to import them, and must be told when it uses one.

import { exec } from "node:child_process";
import fs from "node:fs";
import { mkdir } from "node:fs/promises";
import http from "node:http";
import https from "node:https";
import { builtinModules } from "node:module";
import { Socket } from "node:net";
import { promisify } from "node:util";

/** `node:crypto` and `node:zlib` have their own cases. */
const MODULES = {
  assert: () => import("node:assert"),
  "assert/strict": () => import("node:assert/strict"),
  async_hooks: () => import("node:async_hooks"),
  buffer: () => import("node:buffer"),
  child_process: () => import("node:child_process"),
  cluster: () => import("node:cluster"),
  console: () => import("node:console"),
  constants: () => import("node:constants"),
  dgram: () => import("node:dgram"),
  diagnostics_channel: () => import("node:diagnostics_channel"),
  dns: () => import("node:dns"),
  "dns/promises": () => import("node:dns/promises"),
  domain: () => import("node:domain"),
  events: () => import("node:events"),
  fs: () => import("node:fs"),
  "fs/promises": () => import("node:fs/promises"),
  http: () => import("node:http"),
  http2: () => import("node:http2"),
  https: () => import("node:https"),
  inspector: () => import("node:inspector"),
  "inspector/promises": () => import("node:inspector/promises"),
  module: () => import("node:module"),
  net: () => import("node:net"),
  os: () => import("node:os"),
  path: () => import("node:path"),
  "path/posix": () => import("node:path/posix"),
  "path/win32": () => import("node:path/win32"),
  perf_hooks: () => import("node:perf_hooks"),
  process: () => import("node:process"),
  punycode: () => import("node:punycode"),
  querystring: () => import("node:querystring"),
  readline: () => import("node:readline"),
  "readline/promises": () => import("node:readline/promises"),
  repl: () => import("node:repl"),
  stream: () => import("node:stream"),
  "stream/consumers": () => import("node:stream/consumers"),
  "stream/promises": () => import("node:stream/promises"),
  "stream/web": () => import("node:stream/web"),
  string_decoder: () => import("node:string_decoder"),
  sys: () => import("node:sys"),
  timers: () => import("node:timers"),
  "timers/promises": () => import("node:timers/promises"),
  tls: () => import("node:tls"),
  trace_events: () => import("node:trace_events"),
  tty: () => import("node:tty"),
  url: () => import("node:url"),
  util: () => import("node:util"),
  "util/types": () => import("node:util/types"),
  v8: () => import("node:v8"),
  vm: () => import("node:vm"),
  wasi: () => import("node:wasi"),
  worker_threads: () => import("node:worker_threads"),
};

async function failureOf(run) {
  try {
    await run();
    return "nothing was thrown";
  } catch (error) {
    return `${error.code} ${error.message.split(":")[0]}`;
  }
}

export function packagesCanLoad() {
  class Pooled extends https.Agent {}
  class Connection extends Socket {}
  const agent = new Pooled({ maxSockets: 2 });
  return [
    agent instanceof http.Agent,
    agent.maxSockets,
    agent.protocol,
    typeof promisify(exec),
    fs.existsSync("/missing"),
    {} instanceof Connection,
  ];
}

export async function everyModuleImports() {
  const kinds = {};
  for (const [name, load] of Object.entries(MODULES)) kinds[name] = typeof (await load()).default;
  const untested = builtinModules.filter((name) => !(name in MODULES) && !/^_|^node:|zlib/.test(name));
  return [kinds, untested];
}

export function usesThrow({ url }) {
  const uses = [
    () => exec("true"),
    () => new (class extends Socket {})(),
    () => mkdir("/a"),
    () => fs.readFileSync("/missing"),
    () => http.get(url, { cert: "a" }),
    () => process.exit(),
  ];
  return Promise.all(uses.map(failureOf));
}
usesThrow.expected = [
  "ERR_NOT_SUPPORTED child_process.exec is not available in Loom",
  "ERR_NOT_SUPPORTED net.Socket is not available in Loom",
  "ERR_NOT_SUPPORTED fs.promises.mkdir is not available in Loom",
  "ENOENT ENOENT",
  "ERR_NOT_SUPPORTED The request option `cert` is not available in Loom",
  "ERR_NOT_SUPPORTED process.exit is not available in Loom",
];

/** Packages use these tests to choose between `fetch` and Node's sockets. */
export function processIsNotTakenForNode() {
  return [String(process), "node" in process.versions, process.release.name, process.browser];
}
processIsNotTakenForNode.expected = ["[object Object]", false, "loom", true];
