import type * as api from "loom";
import { Continuation } from "./context.ts";
import { Failure } from "./failure.ts";
import { check, checkParsedOnce, isStandard, toJsonSchema } from "./schema.ts";
import { known } from "./values.ts";

export type Role = "flow" | "tool";
export type Run = (ctx: unknown, input: unknown) => unknown;
type Description = api.Details & { inputSchema?: unknown; outputSchema?: unknown };

/** A flow or a tool. */
export class Definition {
  readonly role: Role;
  readonly id: string;
  /** The user's function, between the checks of its Standard Schemas. */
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
    known(`a ${role}`, this.#description, ["id", "description", "version", "inputSchema", "outputSchema"]);
    this.run = this.#checkingOutput(this.#checkingInput(withDefaultInput(run)));
  }

  /** What the host is told of it. */
  describe(): Description {
    const { inputSchema, outputSchema } = this.#description;
    return {
      ...this.#description,
      inputSchema: toJsonSchema(this.#its("inputSchema"), inputSchema, "input"),
      outputSchema: toJsonSchema(this.#its("outputSchema"), outputSchema, "output"),
    };
  }

  #its(part: string): string {
    return `the ${part} of ${this.role} \`${this.id}\``;
  }

  #checkingInput(run: Run): Run {
    const schema = this.#description.inputSchema;
    if (!isStandard(schema)) return run;
    return async (ctx, input) => {
      const checked = await check(this.#its("input"), schema, "input", input);
      if (checked.problem !== undefined) throw Failure.permanent("invalid_input", checked.problem);
      const output = await run(ctx, checked.value);
      if (output instanceof Continuation) await checkParsedOnce(schema, input, JSON.parse(output.input));
      return output;
    };
  }

  #checkingOutput(run: Run): Run {
    const schema = this.#description.outputSchema;
    if (!isStandard(schema)) return run;
    return async (ctx, input) => {
      const output = await run(ctx, input);
      if (output instanceof Continuation) return output;
      const checked = await check(this.#its("output"), schema, "output", output);
      // Not a `Failure`: the tool may have had its effect, and the host decides what follows from that.
      if (checked.problem !== undefined) throw new TypeError(checked.problem);
      return checked.value;
    };
  }
}

/**
 * A missing input arrives as `null`, which does not trigger the default in `(ctx, count = 5) => …`.
 * A parameter with a default is not counted in its function's `length`.
 */
function withDefaultInput(run: Run): Run {
  return run.length === 1 ? (ctx, input) => run(ctx, input ?? undefined) : run;
}
