// Finds a locale's best pattern for a skeleton, which is a set of date fields in no particular order.
//
// For example, the skeleton `yMMMd` becomes `MMM d, y` in English. The algorithm is "Matching Skeletons" in Unicode
// Technical Standard 35, part 4. Where the standard leaves a choice, this chooses as ICU does, and so as Node does.

import type { Section } from "./data.ts";
import { FIELD_KINDS, fieldsOf, kindOf, replaceFields } from "./date-patterns.ts";
import { unsupported } from "./options.ts";
import { fill } from "./parts.ts";

export const STYLES = ["full", "long", "medium", "short"] as const;
const DATE_KINDS = "GyMEd";
const EXTRA_FIELD_COST = 0x10000;
const MISSING_FIELD_COST = 0x1000;
/** How far each letter is from the usual letter of its kind. */
const LETTER_DISTANCES: Partial<Record<string, number>> = {
  Y: 1,
  L: 1,
  e: 1,
  c: 2,
  b: 1,
  B: 3,
  K: 1,
  H: 10,
  k: 11,
  O: 1,
  v: 2,
};

/** Maps each kind of field to the field. */
type Skeleton = Partial<Record<string, string>>;

interface Candidate {
  skeleton: Skeleton;
  pattern: string;
  /** True if the locale lists the pattern under this skeleton, and so has chosen the widths of its fields. */
  isListed: boolean;
}

function toSkeleton(pattern: string): Skeleton {
  const skeleton: Skeleton = {};
  for (const field of fieldsOf(pattern)) skeleton[kindOf(field)] = field;
  if (skeleton.m && skeleton.S) skeleton.s ??= "s";
  if (skeleton.H && /^[hK]/.test(skeleton.H)) skeleton.a ??= "a";
  else if (skeleton.H) delete skeleton.a;
  return skeleton;
}

function isNumeric(field: string): boolean {
  return "ydHmsS".includes(kindOf(field)) || ("MLce".includes(field[0]) && field.length < 3);
}

/** Places a field on a line where similar fields are close. Numbers are positive, and names are negative. */
function position(field: string): number {
  const letterDistance = 0x10 * (LETTER_DISTANCES[field[0]] ?? 0);
  if (isNumeric(field)) return 0x100 + letterDistance + field.length;
  const width = field.length === 5 ? 1 : Math.max(field.length, 3);
  return -(0x100 + letterDistance + width);
}

function keyOf(skeleton: Skeleton, describe: (field: string) => string): string {
  let key = "";
  for (const kind of FIELD_KINDS) {
    const field = skeleton[kind];
    if (field && field !== "a") key += describe(field);
  }
  return key;
}

/** Returns a key that ignores the padding of numbers. */
function baseKeyOf(skeleton: Skeleton): string {
  return keyOf(skeleton, (field) => (isNumeric(field) || field.length < 3 ? field[0] : field));
}

function listCandidates(data: Section<unknown>): Candidate[] {
  const candidates = new Map<string, Candidate & { baseKey: string }>();
  const add = (skeleton: Skeleton, pattern: string, isListed: boolean): void => {
    const baseKey = baseKeyOf(skeleton);
    if (!isListed && [...candidates.values()].some((other) => other.baseKey === baseKey)) return;
    candidates.set(keyOf(skeleton, String), { skeleton, pattern, isListed, baseKey });
  };
  const styles = STYLES.flatMap((style) => [data[`date/${style}`], data[`time/${style}`]]);
  for (const pattern of [...FIELD_KINDS, ...styles] as (string | undefined)[]) {
    if (pattern) add(toSkeleton(pattern), pattern, false);
  }
  for (const key in data) {
    if (key.startsWith("skeleton/") && data[key]) add(toSkeleton(key.slice(9)), data[key] as string, true);
  }
  // The first of two equally good candidates wins.
  const firstLetter = ({ baseKey }: { baseKey: string }): number => (baseKey || "a").charCodeAt(0);
  return [...candidates.values()].toSorted((left, right) => firstLetter(left) - firstLetter(right));
}

const candidatesByLocale = new WeakMap<object, Candidate[]>();

/** Returns the candidate that is closest to `wanted`, and the fields that it lacks. */
function closest(data: Section<unknown>, wanted: Skeleton): { candidate: Candidate; missing: Skeleton } {
  if (!candidatesByLocale.has(data)) candidatesByLocale.set(data, listCandidates(data));
  const wantedKinds = Object.keys(wanted);
  let best: Candidate | undefined;
  let bestCost = Infinity;
  let bestMissing = 0;
  for (const candidate of candidatesByLocale.get(data)!) {
    let cost = 0;
    let missing = 0;
    for (const kind in candidate.skeleton) {
      if (!wanted[kind]) cost += EXTRA_FIELD_COST;
    }
    if (cost > bestCost) continue;
    for (const kind of wantedKinds) {
      const field = candidate.skeleton[kind];
      cost += field ? Math.abs(position(field) - position(wanted[kind]!)) : MISSING_FIELD_COST;
      if (!field) missing |= 1 << FIELD_KINDS.indexOf(kind);
    }
    // On a tie, it is better to lack the less significant fields.
    if (cost < bestCost || (cost === bestCost && missing > bestMissing)) {
      best = candidate;
      bestCost = cost;
      bestMissing = missing;
    }
  }
  return { candidate: best!, missing: only(wanted, (kind) => !best!.skeleton[kind]) };
}

function only(skeleton: Skeleton, keeps: (kind: string) => boolean): Skeleton {
  return Object.fromEntries(Object.entries(skeleton).filter(([kind]) => keeps(kind)));
}

function isEmpty(skeleton: Skeleton): boolean {
  return Object.keys(skeleton).length === 0;
}

/** Returns a candidate's pattern, with its fields as wide as those of `wanted`. */
function adjust({ pattern, skeleton, isListed }: Candidate, wanted: Skeleton): string {
  return replaceFields(pattern, (field) => {
    const kind = kindOf(field);
    const request = wanted[kind];
    if (!request || kind === "m" || kind === "s") return field;
    let length = kind === "E" ? Math.max(request.length, 3) : request.length;
    const listed = isListed && skeleton[kind];
    if (listed && (listed.length === length || isNumeric(listed) !== isNumeric(field))) length = field.length;
    return ("HMEy".includes(kind) ? field[0] : request[0]).repeat(length);
  });
}

/** Builds a pattern for only dates or only times, appending any field that the closest pattern lacks. */
function buildPattern(data: Section<unknown>, wanted: Skeleton, decimalSign: string): string {
  let { candidate, missing } = closest(data, wanted);
  let pattern = adjust(candidate, wanted);
  while (!isEmpty(missing)) {
    if (missing.S && wanted.s && !missing.s) {
      pattern = replaceFields(pattern, (field) =>
        field[0] === "s" ? field + decimalSign + wanted.S : field,
      );
      delete missing.S;
      continue;
    }
    ({ candidate, missing } = closest(data, missing));
    const lastKind = [...FIELD_KINDS].findLast((kind) => candidate.skeleton[kind]);
    const append = data[`append/${lastKind}`] as string | undefined;
    if (!append) throw unsupported(`this combination of date fields: ${Object.values(wanted).join("")}`);
    pattern = fill(append, pattern, adjust(candidate, wanted));
  }
  return pattern;
}

/** `data` is the section for a locale's calendar. `decimalSign` goes before fractions of a second. */
export function bestPattern(data: Section<unknown>, fields: string, decimalSign: string): string {
  const wanted = toSkeleton(fields);
  const { candidate, missing } = closest(data, wanted);
  if (isEmpty(missing)) return adjust(candidate, wanted);
  const date = only(wanted, (kind) => DATE_KINDS.includes(kind));
  const time = only(wanted, (kind) => !DATE_KINDS.includes(kind));
  if (isEmpty(date) || isEmpty(time)) return buildPattern(data, wanted, decimalSign);
  let style = wanted.M?.length === 3 ? "medium" : "short";
  if (wanted.M?.length === 4) style = wanted.E ? "full" : "long";
  const join = data[`join/${style}`] as string;
  return fill(join, buildPattern(data, time, decimalSign), buildPattern(data, date, decimalSign));
}
