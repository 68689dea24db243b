// Finds the patterns that put a unit of measure beside a number.

import { section, type LocaleInfo, type PluralForms } from "./data.ts";
import { unsupported, type Width } from "./options.ts";
import { fill } from "./parts.ts";

/** Returns a pattern such as `{0} km/h` for each plural category. */
export function unitPatterns(locale: LocaleInfo, unit: string, width: Width): PluralForms {
  const units = section<PluralForms>(`units-${width}`, locale);
  if (units[unit]) return units[unit];
  const [numerator, denominator] = unit.split("-per-").map((part) => units[part]);
  if (!numerator || !denominator) throw unsupported(`the unit ${unit} in the locale ${locale.lineage[0]}`);
  const name = fill(denominator.one ?? denominator.other, "").trim();
  const per = denominator.per ?? fill(units.per!.other, "{0}", name);
  const forms = Object.entries(numerator).map(([category, form]) => [category, fill(per, form!)]);
  return Object.fromEntries(forms);
}
