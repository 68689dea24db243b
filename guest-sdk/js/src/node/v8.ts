// `node:v8`, which imports but throws when it is used.

import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import * as namespace from "./v8.ts";

const missing = unsupportedExports(
  "v8",
  "scripts run on QuickJS, so use structuredClone or JSON to copy values",
);

export const startupSnapshot = { isBuildingSnapshot: (): boolean => false };

export const { DefaultDeserializer, DefaultSerializer, Deserializer, GCProfiler, Serializer } = missing;
export const { cachedDataVersionTag, deserialize, getHeapCodeStatistics, getHeapSnapshot } = missing;
export const { getHeapSpaceStatistics, getHeapStatistics, promiseHooks, queryObjects, serialize } = missing;
export const { setFlagsFromString, setHeapSnapshotNearHeapLimit, stopCoverage, takeCoverage } = missing;
export const { writeHeapSnapshot } = missing;

export default defaultExport(namespace);
