// `node:console`, which is the global console and the class `Console`.

import { console } from "../globals/console.ts";
import { consoleMethods } from "./internal/console.ts";
import { invalidType } from "./internal/errors.ts";
import { formatWithOptions, inspect } from "./internal/inspect.ts";

type Output = { write(text: string): unknown };
type Options = { stdout: Output; stderr?: Output; inspectOptions?: object };

export class Console {
  constructor(first: Output | Options, second?: Output) {
    const options: Options = "write" in first ? { stdout: first, stderr: second } : first;
    const { stdout, stderr = stdout, inspectOptions = {} } = options;
    if (typeof stdout?.write !== "function") throw invalidType("stdout", "a writable stream", stdout);
    const methods = consoleMethods({
      print: (text) => stdout.write(`${text}\n`),
      printError: (text) => stderr.write(`${text}\n`),
      format: (...values) => formatWithOptions(inspectOptions, ...values),
      inspect,
    });
    // A subclass may have overridden some of the methods.
    for (const [name, method] of Object.entries(methods)) {
      if (!(name in this)) Reflect.set(this, name, method);
    }
  }
}

export const { assert, clear, count, countReset, debug, dir, dirxml, error, info, log, table, trace } =
  console;
export const { group, groupCollapsed, groupEnd, profile, profileEnd, warn } = console;
export const { time, timeEnd, timeLog, timeStamp } = console;
export default Object.assign(console, { Console });
