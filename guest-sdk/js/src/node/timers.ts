// `node:timers`, whose functions are also globals.

import { defaultExport } from "./internal/exports.ts";
import * as namespace from "./timers.ts";

export {
  clearImmediate,
  clearInterval,
  clearTimeout,
  setImmediate,
  setInterval,
  setTimeout,
} from "../globals/timers.ts";
export { default as promises } from "./timers/promises.ts";

export default defaultExport(namespace);
