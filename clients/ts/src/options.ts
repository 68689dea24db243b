// Checks of arguments, for callers who have no type checker.

/** Throws if `options` has a key that is not in `keys`. A misspelt id would otherwise be ignored. */
export function checkOptions<T extends object>(label: string, options: T, keys: readonly (keyof T)[]): void {
  if (typeof options !== "object" || options === null) {
    throw new TypeError(`${label} takes its options as an object, not \`${options}\``);
  }
  for (const key of Object.keys(options)) {
    if (!keys.includes(key as keyof T)) {
      throw new TypeError(`${label} has no option \`${key}\`; it takes ${keys.join(", ")}`);
    }
  }
}

/** Encodes an id or a name as one segment of a URL's path. */
export function segment(label: string, text: string): string {
  if (typeof text !== "string" || text === "") {
    throw new TypeError(`${label} must be text that is not empty, not \`${text}\``);
  }
  return encodeURIComponent(text);
}

/** The name of a flow, an entity or a tool that is given by its name or by its definition. */
export function nameOf(target: string | { readonly id: string }): string {
  const name = typeof target === "string" ? target : target?.id;
  if (typeof name !== "string") throw new TypeError(`expected a name or a definition, not \`${target}\``);
  return name;
}
