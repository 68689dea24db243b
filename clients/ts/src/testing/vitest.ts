// `loom-client/vitest`: a plugin that lets a test import a file that defines flows.

import { fileURLToPath } from "node:url";

/** The parts of a Vite plugin that this one has. The package does not depend on Vite. */
export interface LoomPlugin {
  name: string;
  config(): { resolve: { alias: { find: RegExp; replacement: string }[] } };
}

/** Resolves the module "loom", which otherwise exists only inside Loom's sandbox. */
export function loom(): LoomPlugin {
  const replacement = fileURLToPath(new URL("./definitions.js", import.meta.url));
  return { name: "loom", config: () => ({ resolve: { alias: [{ find: /^loom$/, replacement }] } }) };
}
