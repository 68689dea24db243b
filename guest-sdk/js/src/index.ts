// The module "loom". `loom.d.ts` documents it.

import type * as api from "loom";
import { Definition } from "./definition.ts";
import { Failure } from "./failure.ts";

export const flow: typeof api.flow = (description, run) => new Definition("flow" as const, description, run);
export const tool: typeof api.tool = (description, run) => new Definition("tool" as const, description, run);
export const parseJson: typeof api.parseJson = __loom.parseJson;
export { Failure };
