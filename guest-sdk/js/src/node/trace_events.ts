// `node:trace_events`, which imports but throws when it is used.

import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import * as namespace from "./trace_events.ts";

const missing = unsupportedExports("trace_events", "measure with performance.mark");

export const { createTracing, getEnabledCategories } = missing;

export default defaultExport(namespace);
