import type * as api from "loom";
import { known } from "./values.ts";

/** A flow or a tool. */
export class Definition<Role, Run> {
  readonly role: Role;
  readonly id: string;
  readonly description: Exclude<api.Description, string>;
  readonly run: Run;

  constructor(role: Role, description: api.Description, run: Run) {
    this.role = role;
    this.description = typeof description === "string" ? { id: description } : description;
    this.id = this.description?.id;
    this.run = run;
    if (typeof this.id !== "string" || typeof run !== "function") {
      throw new TypeError(
        `${role}() takes an id and a function, as in ${role}("name", async (ctx, input) => …)`,
      );
    }
    known(`a ${role}`, this.description, ["id", "description", "version", "inputSchema", "outputSchema"]);
  }
}
