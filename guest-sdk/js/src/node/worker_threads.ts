// `node:worker_threads`. A script is always the only thread.

import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import * as namespace from "./worker_threads.ts";

const missing = unsupportedExports("worker_threads", "use child flows or parallel steps");

export const { MessageChannel, MessagePort } = globalThis;
export const SHARE_ENV = Symbol.for("nodejs.worker_threads.SHARE_ENV");
export const isMainThread = true;
export const parentPort = null;
export const resourceLimits = {};
export const threadId = 0;
export const workerData = null;

export const { BroadcastChannel, Worker, getEnvironmentData, markAsUntransferable } = missing;
export const { moveMessagePortToContext, postMessageToThread, receiveMessageOnPort } = missing;
export const { setEnvironmentData } = missing;

export default defaultExport(namespace);
