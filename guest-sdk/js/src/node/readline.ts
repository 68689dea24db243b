// `node:readline`. It can split a stream into lines, but cannot use a terminal.

import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import { TERMINAL_REMEDY } from "./internal/lines.ts";
import * as namespace from "./readline.ts";

const missing = unsupportedExports("readline", TERMINAL_REMEDY);

export { Interface, createInterface } from "./internal/lines.ts";
export { default as promises } from "./readline/promises.ts";
export const { clearLine, clearScreenDown, cursorTo, emitKeypressEvents, moveCursor } = missing;

export default defaultExport(namespace);
