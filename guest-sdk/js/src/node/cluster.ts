// `node:cluster`. A script is always the only process.

import * as namespace from "./cluster.ts";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";

const missing = unsupportedExports("cluster", "use child flows or parallel steps");

export const isMaster = true;
export const isPrimary = true;
export const isWorker = false;
export const settings = {};
export const workers = {};
export const SCHED_NONE = 1;
export const SCHED_RR = 2;
export const schedulingPolicy = SCHED_RR;

export const { Worker, disconnect, fork, setupMaster, setupPrimary } = missing;

export default defaultExport(namespace);
