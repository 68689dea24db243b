// The definition of a flow or tool, which `flow` and `tool` return.

import type * as api from "loom";
import { Continuation } from "./context.ts";
import { type Declarations, describeDeclarations } from "./declarations.ts";
import { Failure } from "./failure.ts";
import type { EventLoop } from "./loop.ts";
import { finishRequests } from "./requests.ts";
import { checkNotParsedTwice, isStandardSchema, toJsonSchema, validate } from "./schema.ts";
import { checkOptions } from "./values.ts";

export type Role = "flow" | "tool";
export type Run = (ctx: unknown, input: unknown) => unknown;
type Description = api.Details & Declarations & { inputSchema?: unknown; outputSchema?: unknown };

const TOOL_OPTIONS: (keyof Description)[] = ["id", "description", "version", "inputSchema", "outputSchema"];
const FLOW_OPTIONS: (keyof Description)[] = [...TOOL_OPTIONS, "requests", "topics"];

export class Definition {
  readonly role: Role;
  readonly id: string;
  /** The user's function, wrapped so that any Standard Schemas validate its input and output. */
  readonly run: Run;
  readonly #description: Description;

  constructor(role: Role, description: string | Description, run: Run) {
    this.role = role;
    this.#description = typeof description === "string" ? { id: description } : description;
    this.id = this.#description?.id;
    if (typeof this.id !== "string" || typeof run !== "function") {
      throw new TypeError(
        `${role}() takes an id and a function, as in ${role}("name", async (ctx, input) => …)`,
      );
    }
    checkOptions(`a ${role}`, this.#description, role === "flow" ? FLOW_OPTIONS : TOOL_OPTIONS);
    this.run = this.#withOutputValidation(this.#withInputValidation(withDefaultInput(run)));
  }

  /** Only an entity or a projection has this. It replaces `run`, and returns the JSON of the output. */
  serve?(loop: EventLoop, input: string): string;

  /** What an error message calls this definition. */
  get kind(): string {
    return this.role;
  }

  get declarations(): Declarations {
    return this.#description;
  }

  /** Returns the description for the host, with each schema converted to a JSON Schema. */
  describe(): object {
    const { inputSchema, outputSchema } = this.#description;
    return {
      ...this.#description,
      ...describeDeclarations(this.#description),
      inputSchema: toJsonSchema(this.#label("inputSchema"), inputSchema, "input"),
      outputSchema: toJsonSchema(this.#label("outputSchema"), outputSchema, "output"),
    };
  }

  /** Names a part of this definition in an error message. */
  #label(part: string): string {
    return `the ${part} of ${this.role} \`${this.id}\``;
  }

  #withInputValidation(run: Run): Run {
    const schema = this.#description.inputSchema;
    if (!isStandardSchema(schema)) return run;
    return async (ctx, input) => {
      const checked = await validate(this.#label("input"), schema, "input", input);
      if (checked.problem !== undefined) throw Failure.permanent("invalid_input", checked.problem);
      const output = await run(ctx, checked.value);
      if (output instanceof Continuation) await checkNotParsedTwice(schema, input, JSON.parse(output.input));
      return output;
    };
  }

  #withOutputValidation(run: Run): Run {
    const schema = this.#description.outputSchema;
    if (!isStandardSchema(schema)) return run;
    return async (ctx, input) => {
      const output = await run(ctx, input);
      if (output instanceof Continuation) return output;
      // Parsing copies the output, so the handlers that may still change it must end first.
      const handlers = finishRequests();
      if (handlers) await handlers;
      const checked = await validate(this.#label("output"), schema, "output", output);
      // This is not a `Failure`, because the tool may already have taken effect.
      // The host decides what to do then.
      if (checked.problem !== undefined) throw new TypeError(checked.problem);
      return checked.value;
    };
  }
}

/**
 * Makes a default input work, as in `(ctx, count = 5) => …`. A missing input arrives as `null`, but only
 * `undefined` triggers a default. Such a function has the `length` 1, because a parameter with a default
 * is not counted.
 */
function withDefaultInput(run: Run): Run {
  return run.length === 1 ? (ctx, input) => run(ctx, input ?? undefined) : run;
}
