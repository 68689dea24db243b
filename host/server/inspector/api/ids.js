// Execution ids.
//
// An execution that continues as new forms a chain with its successors. `order~2` names generation 2 of the
// chain `order`. The bare id `order` is the id of generation 0, but in a request it names the latest
// generation. A tenant's ids start with the tenant's name, as in `acme~~order`.

/**
 * Splits an id into its chain and its generation. A bare id has no generation.
 * @param {string} id
 * @returns {{chain: string, generation?: number}}
 */
export function splitId(id) {
  // The lookbehind keeps `acme~~7` from being read as generation 7.
  const match = /(?<!~)~(\d+)$/.exec(id);
  if (!match) return { chain: id };
  return { chain: id.slice(0, match.index), generation: Number(match[1]) };
}

/** @param {string} id */
export function generationOf(id) {
  return splitId(id).generation ?? 0;
}

/**
 * Returns an id that names this one execution, even after its chain has moved on.
 * @param {string} id
 */
export function exactId(id) {
  return `${splitId(id).chain}~${generationOf(id)}`;
}

/**
 * Returns the `TENANT~~` that an id starts with, or "" if the id belongs to no tenant.
 * @param {string} id
 */
export function tenantPrefix(id) {
  return /^.*?~~/.exec(id)?.[0] ?? "";
}
