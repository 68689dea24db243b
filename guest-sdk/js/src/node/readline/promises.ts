// `node:readline/promises`. It can split a stream into lines, but cannot use a terminal.

import { unsupported } from "../internal/errors.ts";
import { Interface, TERMINAL_REMEDY, createInterface } from "../internal/lines.ts";

export { Interface, createInterface };
export const Readline = unsupported("readline/promises.Readline", TERMINAL_REMEDY);

export default { Interface, Readline, createInterface };
