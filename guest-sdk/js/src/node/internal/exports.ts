// Builds the exports of Node's modules.

import { unsupported } from "./errors.ts";

type Unsupported = ReturnType<typeof unsupported>;

/**
 * Returns a module's default export, which has all its named exports. Packages patch that object, so it
 * cannot be the module's namespace.
 */
export function defaultExport(namespace: object): Exports {
  const names = Object.keys(namespace).filter((name) => name !== "default");
  return Object.fromEntries(names.map((name) => [name, Reflect.get(namespace, name)]));
}

/** Returns an object in which every name is a function that throws. A module destructures it into exports. */
export function unsupportedExports(module: string, remedy: string): Record<string, Unsupported> {
  return new Proxy({}, { get: (_, name: string) => unsupported(`${module}.${name}`, remedy) });
}
