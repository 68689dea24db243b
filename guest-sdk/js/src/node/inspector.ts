// `node:inspector`, which imports but throws when it is used.

import * as namespace from "./inspector.ts";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";

const missing = unsupportedExports("inspector", "a script has no debugger, so print with console");

export const { console } = globalThis;
export const url = (): undefined => undefined;

export const { Network, Session, close, open, waitForDebugger } = missing;

export default defaultExport(namespace);
