// Names a time zone at a given time, as "Using Time Zone Names" in Unicode Technical Standard 35, part 4, describes.

import { section, table, type LocaleInfo, type Section } from "./data.ts";
import type { Numbering } from "./numbering.ts";
import { fill } from "./parts.ts";
import { findTimeZone, type TimeZone, type ZoneInfo } from "./time-zones.ts";

type Names = Partial<Record<"generic" | "standard" | "daylight", string>>;

const DAY_MS = 86_400_000;
/** A zone that has no daylight saving time this many days before or after a time is named by its standard time. */
const NEARBY_DAYS = [-184, -138, -92, -46, 0, 46, 92, 138, 184];
/**
 * A time in each half of the last year that CLDR's names reflect. The time zone database is newer. If a zone has
 * since kept its summer offset all year, that offset must keep its summer name.
 */
const LAST_KNOWN_SEASONS = [Date.UTC(2025, 2, 1), Date.UTC(2025, 6, 1)];

export class ZoneNamer {
  readonly #locale: LocaleInfo;
  readonly #numbering: Numbering;
  readonly #zone: TimeZone;
  readonly #formats: Section<string>;

  constructor(locale: LocaleInfo, numbering: Numbering, zone: TimeZone) {
    this.#locale = locale;
    this.#numbering = numbering;
    this.#zone = zone;
    this.#formats = section("zoneFormats", locale);
  }

  /** `field` is `z` for a specific name, `v` for a generic name or `O` for an offset. Four letters mean long. */
  name(field: string, ms: number): string {
    const isLong = field.length === 4;
    const { seconds } = this.#zone.offsetAt(ms);
    if (field[0] === "O") return this.#offsetName(seconds, isLong);
    const { id, periods } = this.#zone.info;
    const names = section<Names>(isLong ? "zones-long" : "zones-short", this.#locale);
    const period = periods.find(({ start, end }) => start <= ms && ms < end);
    const shared = period && names[period.metazone];
    let name;
    if (field[0] === "z") {
      const kind = this.#kindOfTime(ms);
      name = kind && (names[id]?.[kind] ?? shared?.[kind]);
    } else {
      name =
        names[id]?.generic ?? (period && this.#genericName(period.metazone, { ...shared, ...names[id] }, ms));
      name ??= this.#locationName();
    }
    return name ?? this.#offsetName(seconds, isLong);
  }

  /** Returns `undefined` if the zone has moved to an offset that CLDR has no name for. */
  #kindOfTime(ms: number): "standard" | "daylight" | undefined {
    const { offsetAt } = this.#zone;
    const actual = offsetAt(ms);
    const isNewer = ms > LAST_KNOWN_SEASONS[1];
    const known = isNewer ? LAST_KNOWN_SEASONS.map((season) => offsetAt(season)) : [actual];
    const same = known.find(({ seconds }) => seconds === actual.seconds);
    return same && (same.isDaylight ? "daylight" : "standard");
  }

  #genericName(metazone: string, { generic, standard }: Names, ms: number): string | undefined {
    const zone = this.#zone;
    const hasDaylight = NEARBY_DAYS.some((days) => zone.offsetAt(ms + days * DAY_MS).isDaylight);
    const isAlwaysStandard = !hasDaylight && this.#kindOfTime(ms) === "standard";
    if (isAlwaysStandard && standard && standard !== generic) return standard;
    if (!generic) return undefined;
    const references = table<Section<string>>("referenceZones")!;
    const referenceIn = (region?: string): string =>
      references[`${metazone}/${region}`] ?? references[`${metazone}/001`]!;
    const reference = findTimeZone(referenceIn(this.#locale.region));
    if (reference.offsetAt(ms).seconds === zone.offsetAt(ms).seconds) return generic;
    // The name alone would suggest another offset, so the place is added: "Mountain Time (Phoenix)".
    const place = this.#place(zone.info, referenceIn(zone.info.region) === zone.info.id);
    return fill(this.#formats.fallbackFormat!, place, generic);
  }

  #locationName(): string | undefined {
    const { info } = this.#zone;
    return info.region && fill(this.#formats.regionFormat!, this.#place(info, info.isPrimary));
  }

  #place({ id, region }: ZoneInfo, usesRegion: boolean | undefined): string {
    if (region && usesRegion) return section<string>("regions", this.#locale)[region] ?? region;
    return section<string>("cities", this.#locale)[id] ?? id.split("/").at(-1)!.replaceAll("_", " ");
  }

  #offsetName(offset: number, isLong: boolean): string {
    const total = Math.abs(offset);
    const numbers = [Math.floor(total / 3600), Math.floor(total / 60) % 60, total % 60];
    while (numbers.at(-1) === 0 && numbers.length > (isLong ? 2 : 1)) numbers.pop();
    const padded = numbers.map((number, index) => `${number}`.padStart(isLong || index > 0 ? 2 : 1, "0"));
    const pattern = this.#formats.hourFormat!.split(";")[offset < 0 ? 1 : 0];
    const [, prefix, separator, suffix] = /^(.*?)H+(.*)mm(.*)$/.exec(pattern)!;
    const text = prefix + padded.join(separator) + (numbers.length > 1 ? suffix : "");
    return fill(this.#formats.gmtFormat!, this.#numbering.transliterate(text));
  }
}
