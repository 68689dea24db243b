// The marks and measures of `performance`. The interpreter creates that object, with `now` and `timeOrigin`.

import { structuredClone } from "../web/clone.ts";
import { EventTarget } from "../web/event-target.ts";
import {
  checkInternal,
  defineInterface,
  internal,
  isObject,
  requireArguments,
  toOptions,
} from "../web/idl.ts";

interface Timing {
  name: string;
  entryType: "mark" | "measure";
  startTime: number;
  duration: number;
}

/** The marks and measures, in the order in which they were made. */
let entries: PerformanceEntry[] = [];
/** Maps a mark's name to the time of the latest mark with that name. */
const markTimes = new Map<string, number>();

export class PerformanceEntry {
  readonly #timing: Timing;

  constructor(key: unknown = undefined, timing?: Timing) {
    checkInternal(key);
    this.#timing = timing!;
  }

  get name(): string {
    return this.#timing.name;
  }

  get entryType(): string {
    return this.#timing.entryType;
  }

  get startTime(): number {
    return this.#timing.startTime;
  }

  get duration(): number {
    return this.#timing.duration;
  }

  toJSON(): object {
    return { ...this.#timing, detail: Reflect.get(this, "detail") };
  }
}
defineInterface(PerformanceEntry);

export class PerformanceMark extends PerformanceEntry {
  readonly #detail: unknown;

  constructor(name: unknown, options: PerformanceMarkOptions | undefined = undefined) {
    requireArguments(arguments.length, 1);
    const { detail = null, startTime = performance.now() } = toOptions(options);
    super(internal, {
      name: `${name}`,
      entryType: "mark",
      startTime: toTime(Number(startTime)),
      duration: 0,
    });
    this.#detail = structuredClone(detail);
  }

  get detail(): unknown {
    return this.#detail;
  }
}
defineInterface(PerformanceMark);

export class PerformanceMeasure extends PerformanceEntry {
  readonly #detail: unknown;

  constructor(key: unknown = undefined, timing?: Timing, detail: unknown = null) {
    super(key, timing);
    this.#detail = structuredClone(detail);
  }

  get detail(): unknown {
    return this.#detail;
  }
}
defineInterface(PerformanceMeasure);

/** Converts a time, or the name of a mark. */
function toTime(value: string | number): number {
  if (typeof value === "number") {
    if (value >= 0 && value < Infinity) return value;
    throw new TypeError(`${value} is not a valid time`);
  }
  const time = markTimes.get(`${value}`);
  if (time === undefined) throw new DOMException(`there is no mark named "${value}"`, "SyntaxError");
  return time;
}

function toMeasureOptions(startOrOptions: unknown, endMark: unknown): PerformanceMeasureOptions {
  const options: PerformanceMeasureOptions = isObject(startOrOptions) ? startOrOptions : {};
  const { detail, duration, end, start } = options;
  if ([detail, duration, end, start].every((value) => value === undefined)) {
    const hasStart = !isObject(startOrOptions) && startOrOptions !== undefined && startOrOptions !== null;
    return {
      start: hasStart ? `${startOrOptions}` : undefined,
      end: endMark === undefined ? undefined : `${endMark}`,
    };
  }
  if (endMark !== undefined) throw new TypeError("a measure takes either options or an end mark");
  if ((start === undefined && end === undefined) || ![duration, end, start].includes(undefined)) {
    throw new TypeError("a measure needs `start` or `end`, and at most two of `start`, `end` and `duration`");
  }
  return options;
}

function find(type: unknown, name?: unknown): PerformanceEntry[] {
  const found = entries.filter((entry) => matches(entry, type, name));
  return found.toSorted((a, b) => a.startTime - b.startTime);
}

function matches(entry: PerformanceEntry, type: unknown, name: unknown): boolean {
  return (
    (type === undefined || entry.entryType === `${type}`) && (name === undefined || entry.name === `${name}`)
  );
}

export class Performance extends EventTarget {
  constructor(key: unknown = undefined) {
    checkInternal(key);
    super();
  }

  mark(name: unknown, options: PerformanceMarkOptions | undefined = undefined): PerformanceMark {
    requireArguments(arguments.length, 1);
    const entry = new PerformanceMark(name, options);
    entries.push(entry);
    markTimes.set(entry.name, entry.startTime);
    return entry;
  }

  measure(name: unknown, startOrOptions: unknown = undefined, endMark?: unknown): PerformanceMeasure {
    requireArguments(arguments.length, 1);
    const { detail, duration, end, start } = toMeasureOptions(startOrOptions, endMark);
    let startTime = start === undefined ? 0 : toTime(start);
    let endTime = end === undefined ? performance.now() : toTime(end);
    if (duration !== undefined && end === undefined) endTime = startTime + toTime(Number(duration));
    else if (duration !== undefined) startTime = endTime - toTime(Number(duration));
    const timing: Timing = {
      name: `${name}`,
      entryType: "measure",
      startTime,
      duration: endTime - startTime,
    };
    const entry = new PerformanceMeasure(internal, timing, detail);
    entries.push(entry);
    return entry;
  }

  clearMarks(name: unknown = undefined): void {
    entries = entries.filter((entry) => !matches(entry, "mark", name));
    if (name === undefined) markTimes.clear();
    else markTimes.delete(`${name}`);
  }

  clearMeasures(name: unknown = undefined): void {
    entries = entries.filter((entry) => !matches(entry, "measure", name));
  }

  getEntries(): PerformanceEntry[] {
    return find(undefined);
  }

  getEntriesByType(type: unknown): PerformanceEntry[] {
    return find(`${type}`);
  }

  getEntriesByName(name: unknown, type: unknown = undefined): PerformanceEntry[] {
    return find(type, `${name}`);
  }

  toJSON(): object {
    return { timeOrigin: performance.timeOrigin };
  }
}
defineInterface(Performance);
Object.setPrototypeOf(performance, Performance.prototype);

// A script gets this module if it mentions one of these names, so `performance.now()` alone costs nothing.
const { mark, measure, clearMarks, clearMeasures, getEntries, getEntriesByType, getEntriesByName, toJSON } =
  Performance.prototype;
export {
  mark as "performance.mark",
  measure as "performance.measure",
  clearMarks as "performance.clearMarks",
  clearMeasures as "performance.clearMeasures",
  getEntries as "performance.getEntries",
  getEntriesByType as "performance.getEntriesByType",
  getEntriesByName as "performance.getEntriesByName",
  toJSON as "performance.toJSON",
};
