// `FormData`.

// oxlint-disable typescript/no-unsafe-declaration-merging -- a static block adds the interface's members

import { Blob, File } from "./blob.ts";
import { defineInterface, requireArguments, wellFormed } from "./idl.ts";
import { type PairIterable, definePairIteration, withPairSet } from "./pairs.ts";

type Value = string | File;

function toValue(value: unknown, fileName: unknown): Value {
  if (!(value instanceof Blob)) {
    if (fileName !== undefined) throw new TypeError("only a Blob or a File can have a file name");
    return wellFormed(value);
  }
  if (!(value instanceof File)) return new File([value], fileName ?? "blob", { type: value.type });
  if (fileName === undefined) return value;
  return new File([value], fileName, { type: value.type, lastModified: value.lastModified });
}

export interface FormData extends PairIterable<Value> {}

export class FormData {
  static {
    definePairIteration(this, (form: FormData) => form.#pairs);
  }

  #pairs: [string, Value][] = [];

  constructor(form: unknown = undefined) {
    if (form !== undefined) throw new TypeError("FormData takes no argument; add the fields with `append`");
  }

  append(name: unknown, value: unknown, fileName: unknown = undefined): void {
    requireArguments(arguments.length, 2);
    this.#pairs.push([wellFormed(name), toValue(value, fileName)]);
  }

  delete(name: unknown): void {
    requireArguments(arguments.length, 1);
    const key = wellFormed(name);
    this.#pairs = this.#pairs.filter((pair) => pair[0] !== key);
  }

  get(name: unknown): Value | null {
    requireArguments(arguments.length, 1);
    const key = wellFormed(name);
    return this.#pairs.find((pair) => pair[0] === key)?.[1] ?? null;
  }

  getAll(name: unknown): Value[] {
    requireArguments(arguments.length, 1);
    const key = wellFormed(name);
    return this.#pairs.filter((pair) => pair[0] === key).map((pair) => pair[1]);
  }

  has(name: unknown): boolean {
    requireArguments(arguments.length, 1);
    const key = wellFormed(name);
    return this.#pairs.some((pair) => pair[0] === key);
  }

  set(name: unknown, value: unknown, fileName: unknown = undefined): void {
    requireArguments(arguments.length, 2);
    this.#pairs = withPairSet(this.#pairs, wellFormed(name), toValue(value, fileName));
  }
}
defineInterface(FormData);
