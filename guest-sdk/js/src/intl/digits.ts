// Reads the options that say how to round a number, and converts numbers to exact decimals.

import { choice, integer, outOfRange, type Options } from "./options.ts";

const INCREMENTS = new Set([1, 2, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000, 2000, 2500, 5000]);
const ROUNDING_MODES = "ceil floor expand trunc halfCeil halfFloor halfExpand halfTrunc halfEven".split(" ");
const DECIMAL_LITERAL = /^[+-]?(\d*)(?:\.(\d*))?(?:e\+?(-?\d+))?$/i;

export interface DigitOptions {
  minimumIntegerDigits: number;
  minimumFractionDigits?: number;
  maximumFractionDigits?: number;
  minimumSignificantDigits?: number;
  maximumSignificantDigits?: number;
  roundingIncrement: number;
  roundingMode: string;
  roundingPriority: string;
  trailingZeroDisplay: string;
}

/** `defaults` gives the number of fraction digits for the style of number. */
export function readDigitOptions(
  options: Options,
  defaults: { min: number; max: number },
  isCompact: boolean,
): DigitOptions {
  const digits: DigitOptions = {
    minimumIntegerDigits: integer(options, "minimumIntegerDigits", 1, 21) ?? 1,
    roundingIncrement: integer(options, "roundingIncrement", 1, 5000) ?? 1,
    roundingMode: choice(options, "roundingMode", ROUNDING_MODES) ?? "halfExpand",
    roundingPriority:
      choice(options, "roundingPriority", ["auto", "morePrecision", "lessPrecision"]) ?? "auto",
    trailingZeroDisplay: choice(options, "trailingZeroDisplay", ["auto", "stripIfInteger"]) ?? "auto",
  };
  const hasIncrement = digits.roundingIncrement !== 1;
  if (!INCREMENTS.has(digits.roundingIncrement)) {
    throw outOfRange("roundingIncrement", digits.roundingIncrement);
  }
  const hasPriority = digits.roundingPriority !== "auto";
  const isGiven = (kind: string): boolean =>
    options[`minimum${kind}Digits`] !== undefined || options[`maximum${kind}Digits`] !== undefined;

  if (hasPriority || isGiven("Significant")) {
    const min = integer(options, "minimumSignificantDigits", 1, 21) ?? 1;
    digits.minimumSignificantDigits = min;
    digits.maximumSignificantDigits = integer(options, "maximumSignificantDigits", min, 21) ?? 21;
  } else if (isCompact && !isGiven("Fraction")) {
    Object.assign(digits, {
      minimumFractionDigits: 0,
      maximumFractionDigits: 0,
      minimumSignificantDigits: 1,
      maximumSignificantDigits: 2,
      roundingPriority: "morePrecision",
    });
  }
  if (hasPriority || digits.minimumSignificantDigits === undefined) {
    const min = integer(options, "minimumFractionDigits", 0, 100);
    const max = integer(options, "maximumFractionDigits", min ?? 0, 100);
    digits.minimumFractionDigits = min ?? Math.min(defaults.min, max ?? Infinity);
    digits.maximumFractionDigits = max ?? Math.max(hasIncrement ? defaults.min : defaults.max, min ?? 0);
  }

  if (hasIncrement && digits.minimumSignificantDigits !== undefined) {
    throw new TypeError("The Intl option roundingIncrement cannot be used with significant digits");
  }
  if (hasIncrement && digits.minimumFractionDigits !== digits.maximumFractionDigits) {
    throw outOfRange("maximumFractionDigits", digits.maximumFractionDigits);
  }
  return digits;
}

export interface Decimal {
  isNegative: boolean;
  /** `"NaN"`, `"Infinity"`, or digits such as `-1.5` and `1e-7`. */
  text: string;
}

/** Converts a value without losing any digit of a `BigInt` or of a decimal string. */
export function toDecimal(value: unknown): Decimal {
  const primitive = typeof value === "object" && value !== null ? value.valueOf() : value;
  if (typeof primitive === "bigint") {
    return { isNegative: primitive < 0, text: `${primitive}` };
  }
  const number = Number(primitive);
  const isNegative = number < 0 || Object.is(number, -0);
  const match = typeof primitive === "string" && DECIMAL_LITERAL.exec(primitive.trim());
  if (match && number !== 0 && Number.isFinite(number)) {
    const [, whole, fraction, exponent = "0"] = match;
    return { isNegative, text: `${isNegative ? "-" : ""}${whole || "0"}.${fraction || "0"}e${exponent}` };
  }
  return { isNegative, text: `${Number.isFinite(number) ? number : Math.abs(number)}`.replace("+", "") };
}

/** Returns the power of ten of the first digit that is not zero, or `undefined` for zero. */
export function magnitudeOf(decimal: string): number | undefined {
  const [digits, exponent = "0"] = decimal.split("e");
  const first = digits.search(/[1-9]/);
  if (first < 0) return undefined;
  const point = digits.includes(".") ? digits.indexOf(".") : digits.length;
  return Number(exponent) + (first < point ? point - first - 1 : point - first);
}
