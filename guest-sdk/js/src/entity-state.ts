// An entity's state, which is kept as JSON text.
//
// Each request gets a value that is freshly parsed from that text. So a handler that fails has changed only its own
// copy, and a handler sees the same value whether or not the host has restarted the entity since the last request.

import type { StandardSchema } from "loom";
import { Failure } from "./failure.ts";
import { type EventLoop, blockOn } from "./loop.ts";
import { isStandardSchema, validate } from "./schema.ts";
import { encode, isPlainObject } from "./values.ts";

/** The part of an entity's definition that turns JSON text into its state. */
export class StateReader {
  readonly initialJson: string;
  readonly #initialFields: string[];
  readonly #schema: StandardSchema | undefined;
  readonly #label: string;

  constructor(id: string, initial: unknown, schema: unknown) {
    // A handler could not change a number or a string in place, and new code could add no field to an array.
    if (!isPlainObject(initial)) {
      throw new TypeError(
        `the \`initial\` state of entity \`${id}\` must be a plain object, such as { value: 0 }`,
      );
    }
    this.initialJson = encode(initial);
    this.#initialFields = Object.keys(JSON.parse(this.initialJson));
    this.#schema = isStandardSchema(schema) ? schema : undefined;
    this.#label = `the state of \`${id}\``;
  }

  /** Parses `json`. A field that it lacks, such as a field that newer code has added, gets its initial value. */
  read(loop: EventLoop, json: string): object {
    let state = __loom.parseJson(json);
    if (!isPlainObject(state)) throw Failure.permanent("invalid_state", `${this.#label} is not an object`);
    if (!this.#initialFields.every((field) => Object.hasOwn(state as object, field))) {
      state = { ...(__loom.parseJson(this.initialJson) as object), ...(state as object) };
    }
    const schema = this.#schema;
    if (!schema) return state as object;
    const checked = blockOn(loop, () => validate(this.#label, schema, "input", state));
    if (checked.problem !== undefined) throw Failure.permanent("invalid_state", checked.problem);
    return checked.value as object;
  }

  /** Throws if the next request could not read `json`. Returns the state if the check had to parse it. */
  check(loop: EventLoop, json: string): object | undefined {
    return this.#schema && this.read(loop, json);
  }
}
