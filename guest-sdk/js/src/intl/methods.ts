// The locale-sensitive methods of numbers, dates, strings and arrays.

import { cached } from "./cache.ts";
import { collation } from "./collator.ts";
import type { Caller } from "./date-options.ts";
import { DateWriter } from "./date-writer.ts";
import { getCanonicalLocales } from "./negotiation.ts";
import { numberWriter } from "./number-format.ts";

type Method = (this: unknown, locales?: unknown, options?: unknown) => string;

/** Only these languages have their own rules for letter case. */
const SPECIAL_CASING = /^(az|el|lt|tr)\b/;

export function formatNumber(this: unknown, locales?: unknown, options?: unknown): string {
  return numberWriter(locales, options).format(Number.prototype.valueOf.call(this));
}

export function formatBigInt(this: unknown, locales?: unknown, options?: unknown): string {
  return numberWriter(locales, options).format(BigInt.prototype.valueOf.call(this));
}

export function formatElements(this: ArrayLike<unknown>, locales?: unknown, options?: unknown): string {
  const formatElement = (element: unknown): string =>
    element === undefined || element === null
      ? ""
      : `${(element.toLocaleString as Method)(locales, options)}`;
  return Array.from(this, formatElement).join(",");
}

function dateMethod(caller: Caller): Method {
  const writer = cached((locales, options) => new DateWriter(locales, options, caller));
  return function (locales, options) {
    const ms = Date.prototype.getTime.call(this);
    return Number.isNaN(ms) ? "Invalid Date" : writer(locales, options).format(ms);
  };
}

export const formatDateAndTime = dateMethod("toLocaleString");
export const formatDate = dateMethod("toLocaleDateString");
export const formatTime = dateMethod("toLocaleTimeString");

function thisString(value: unknown): string {
  if (value === undefined || value === null) throw new TypeError(`A string method was called on ${value}`);
  return `${value}`;
}

export function localeCompare(this: unknown, other: unknown, locales?: unknown, options?: unknown): number {
  return collation(locales, options).compare(typeof this === "string" ? this : thisString(this), `${other}`);
}

const specialCasing = cached(
  (locales) => SPECIAL_CASING.exec(getCanonicalLocales(locales)[0] ?? "")?.[0] ?? "",
);

export function toLocaleUpperCase(this: unknown, locales?: unknown): string {
  const language = specialCasing(locales, undefined);
  return language ? __loom.intl.changeCase(thisString(this), language, true) : thisString(this).toUpperCase();
}

export function toLocaleLowerCase(this: unknown, locales?: unknown): string {
  const language = specialCasing(locales, undefined);
  return language
    ? __loom.intl.changeCase(thisString(this), language, false)
    : thisString(this).toLowerCase();
}
