// Resolves the option `timeZone`, which is an IANA name or an offset from UTC.

import { table } from "./data.ts";

export interface Offset {
  seconds: number;
  isDaylight: boolean;
}

/** What CLDR knows about a zone. */
export interface ZoneInfo {
  id: string;
  region?: string;
  /** True if the name of the region is enough to identify the zone. */
  isPrimary?: boolean;
  /** The groups of zones that this zone has shared its names with. */
  periods: { metazone: string; start: number; end: number }[];
}

export interface TimeZone {
  /** The name that `resolvedOptions` reports. */
  id: string;
  info: ZoneInfo;
  offsetAt(ms: number): Offset;
}

function fixedZone(id: string, cldrId: string, seconds: number): TimeZone {
  const offset = { seconds, isDaylight: false };
  return { id, info: { id: cldrId, periods: [] }, offsetAt: () => offset };
}

export function findTimeZone(name: string): TimeZone {
  const offset = /^([+-])([01]\d|2[0-3])(?::?([0-5]\d))?$/.exec(name);
  if (offset) {
    const [, sign, hours, minutes = "00"] = offset;
    const seconds = Number(hours) * 3600 + Number(minutes) * 60;
    const id = `${seconds === 0 ? "+" : sign}${hours}:${minutes}`;
    return fixedZone(id, id, sign === "-" ? -seconds : seconds);
  }
  const info = table<ZoneInfo>(`zone/${name.toWellFormed().toLowerCase()}`);
  if (info?.id === "Etc/UTC" || info?.id === "Etc/GMT") return fixedZone("UTC", "Etc/UTC", 0);
  const zone = __loom.intl.timeZone(info?.id ?? name);
  if (!zone) throw new RangeError(`Invalid time zone specified: ${name}`);
  // The time zone database can be newer than CLDR. A zone that CLDR lacks is named by its offset.
  return { id: info?.id ?? zone.id, info: info ?? { id: zone.id, periods: [] }, offsetAt: zone.offsetAt };
}
