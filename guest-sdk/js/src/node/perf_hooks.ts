// `node:perf_hooks`, whose `performance` is the global one.

import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import * as namespace from "./perf_hooks.ts";

export const { Performance, PerformanceEntry, PerformanceMark, PerformanceMeasure, performance } = globalThis;
export const constants = {};
export const {
  PerformanceObserver,
  PerformanceObserverEntryList,
  PerformanceResourceTiming,
  createHistogram,
  monitorEventLoopDelay,
} = unsupportedExports("perf_hooks", "measure with performance.now or performance.mark");

export default defaultExport(namespace);
