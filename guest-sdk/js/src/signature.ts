// The schemas of one request or query, and the call of its handler between them.

import type { StandardSchema } from "loom";
import { Failure } from "./failure.ts";
import { isStandardSchema, toJsonSchema, validate } from "./schema.ts";

export interface Schemas {
  inputSchema?: unknown;
  outputSchema?: unknown;
}

export class Signature {
  readonly #name: string;
  readonly #schemas: Schemas;
  /** Only a Standard Schema runs in the SDK. The host checks a payload against a JSON Schema. */
  readonly #input: StandardSchema | undefined;
  readonly #output: StandardSchema | undefined;

  constructor(name: string, schemas: Schemas) {
    this.#name = name;
    this.#schemas = schemas;
    this.#input = isStandardSchema(schemas.inputSchema) ? schemas.inputSchema : undefined;
    this.#output = isStandardSchema(schemas.outputSchema) ? schemas.outputSchema : undefined;
  }

  /** Returns the JSON Schemas, for the host. */
  describe(): Schemas {
    const { inputSchema, outputSchema } = this.#schemas;
    return {
      inputSchema: toJsonSchema(`the inputSchema of \`${this.#name}\``, inputSchema, "input"),
      outputSchema: toJsonSchema(`the outputSchema of \`${this.#name}\``, outputSchema, "output"),
    };
  }

  /** Calls `run` with the parsed payload, and parses its output. With nothing to parse, this makes no promise. */
  call(run: (payload: unknown) => unknown, payload: unknown): unknown {
    return this.#input || this.#output ? this.#callAndParse(run, payload) : run(payload);
  }

  async #callAndParse(run: (payload: unknown) => unknown, payload: unknown): Promise<unknown> {
    let parsed = payload;
    if (this.#input) {
      const checked = await validate(`the payload of \`${this.#name}\``, this.#input, "input", payload);
      if (checked.problem !== undefined) throw Failure.permanent("invalid_input", checked.problem);
      parsed = checked.value;
    }
    const output = await run(parsed);
    if (!this.#output) return output;
    const checked = await validate(`the output of \`${this.#name}\``, this.#output, "output", output);
    if (checked.problem !== undefined) throw new TypeError(checked.problem);
    return checked.value;
  }
}

/**
 * Returns the argument for the parameter of `handler` at `position`. A missing payload arrives as `null`, but only
 * `undefined` triggers a default. A function's `length` does not count a parameter that has a default.
 */
export function payloadArgument(handler: { length: number }, position: number, payload: unknown): unknown {
  return payload === null && handler.length === position ? undefined : payload;
}
