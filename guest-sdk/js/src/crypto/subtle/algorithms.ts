// Finds the algorithm that a caller of `crypto.subtle` names, and reads its parameters.

import { ASYMMETRIC } from "./asymmetric.ts";
import type { Definition, Operation } from "./definition.ts";
import { fail } from "./errors.ts";
import { foldCase, nameOf, type Parameters, toParameters } from "./parameters.ts";
import { SYMMETRIC } from "./symmetric.ts";

export interface Chosen {
  definition: Definition;
  parameters: Parameters;
}

const DEFINITIONS = new Map<string, Definition>(
  [...SYMMETRIC, ...ASYMMETRIC].map((definition) => [foldCase(definition.name), definition]),
);

const PURPOSES: Record<Operation, string> = {
  generate: "generating keys",
  import: "importing keys",
  keyLength: "derived keys",
  sign: "signatures",
  encrypt: "encryption",
  wrap: "wrapping keys",
  derive: "derivation",
};

export function findDefinition(name: string): Definition | undefined {
  return DEFINITIONS.get(foldCase(name));
}

/** The standard calls this "normalizing an algorithm". */
export function choose(algorithm: unknown, operation: Operation): Chosen {
  const name = nameOf(algorithm);
  const definition = findDefinition(name);
  const members = definition?.operations[operation];
  if (!definition || !members) {
    const others = [...DEFINITIONS.values()].filter(({ operations }) => operations[operation]);
    const names = others.map((other) => other.name).join(", ");
    fail("NotSupportedError", `${name} is not supported for ${PURPOSES[operation]}, only ${names}`);
  }
  return { definition, parameters: toParameters(definition.name, algorithm, members) };
}
