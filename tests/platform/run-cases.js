// Runs the cases of one file. Node and Loom both load this module.

/** Starts the line that is printed before each case, so that a crash can be traced to its case. */
export const PROGRESS_PREFIX = "running the case ";

function describeError(error) {
  if (!(error instanceof Error)) return `a value that is not an Error was thrown: ${String(error)}`;
  const cause = error.cause === undefined ? "" : `\ncaused by ${describeError(error.cause)}`;
  return `${error.name}: ${error.message}\n${error.stack}${cause}`;
}

/**
 * Runs the named cases in order. Each name is mapped to `{ json }` or `{ error }`.
 * The result is JSON text, so that it leaves Node and Loom by the same rules.
 */
export async function runCases(cases, names, url) {
  const outcomes = {};
  for (const name of names) {
    console.error(PROGRESS_PREFIX + name);
    try {
      const json = JSON.stringify(await cases[name]({ url }));
      outcomes[name] = json === undefined ? { error: "the case returned nothing to compare" } : { json };
    } catch (error) {
      outcomes[name] = { error: describeError(error) };
    }
  }
  return JSON.stringify(outcomes);
}
