// `node:process`, which is also the global `process`. Many scripts use it, so it imports little.
//
// The bundler chooses a package's build for browsers, in which the package may have replaced Node's modules
// with empty ones. So `process` must fail the usual tests for Node, as the one that bundlers provide does:
// `browser` is true, `versions` has no `node`, and there is no `Symbol.toStringTag`. Packages then use `fetch`.

import { env } from "../environment.ts";
import { codedError } from "./internal/errors.ts";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import { nextTick } from "./internal/next-tick.ts";
import { Output } from "./internal/output.ts";
import { SmallEmitter } from "./internal/small-emitter.ts";
import * as namespace from "./process.ts";

type WarningOptions = { type?: string; code?: string; detail?: string };

export { env, nextTick };
export const browser = true;
/** Packages compare this with the release of Node that added a feature. */
export const version = "v22.12.0";
export const versions = {};
export const release = { name: "loom" };
export const title = "loom";
export const platform = "linux";
export const arch = "wasm32";
export const pid = 1;
export const ppid = 0;
export const argv = ["loom"];
export const argv0 = "loom";
export const execArgv: string[] = [];
export const execPath = "/loom";
export const exitCode = undefined;
export const features = {};
export const config = { variables: {} };
export const allowedNodeEnvironmentFlags = new Set<string>();
export const stdout = new Output(1);
export const stderr = new Output(2);
export const stdin = Object.assign(new SmallEmitter(), { fd: 0, isTTY: false, readable: false });

export const cwd = (): string => "/";
export const umask = (): number => 0o22;
export const uptime = (): number => performance.now() / 1000;

export const { abort, exit, kill } = unsupportedExports("process", "return from the flow or tool, or throw");
export const { chdir } = unsupportedExports("process", "use absolute paths");
export const { loadEnvFile } = unsupportedExports("process", "give the tool `secrets` in loom.toml");
export const { binding, dlopen } = unsupportedExports("process", "use a package with no native code");
export const { availableMemory, constrainedMemory, cpuUsage, memoryUsage, resourceUsage } =
  unsupportedExports("process", "a script cannot measure its resources, so turn off the feature that does");

export function hrtime([sinceSeconds, sinceNanoseconds] = [0, 0]): [number, number] {
  const elapsed = hrtime.bigint() - BigInt(sinceSeconds) * 1_000_000_000n - BigInt(sinceNanoseconds);
  return [Number(elapsed / 1_000_000_000n), Number(elapsed % 1_000_000_000n)];
}
hrtime.bigint = (): bigint => BigInt(Math.round(performance.now() * 1e6));

export function emitWarning(warning: string | Error, type?: string | WarningOptions, code?: unknown): void {
  if (typeof warning !== "string" && !(warning instanceof Error)) {
    throw codedError(TypeError, "ERR_INVALID_ARG_TYPE", "a warning must be a string or an Error");
  }
  const options = typeof type === "object" ? type : { type, code };
  const name = typeof options.type === "string" ? options.type : "Warning";
  const fields = typeof options.code === "string" ? { name, code: options.code } : { name };
  const error = typeof warning === "string" ? Object.assign(new Error(warning), fields) : warning;
  if (error.name === "DeprecationWarning" && process.noDeprecation) return;
  nextTick(() => {
    __loom.print(`${"code" in error ? `[${error.code}] ` : ""}${error.name}: ${error.message}`);
    process.emit("warning", error);
  });
}

const process: SmallEmitter & Exports = Object.assign(new SmallEmitter(), defaultExport(namespace));
export default process;
