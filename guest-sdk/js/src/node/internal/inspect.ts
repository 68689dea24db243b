// Node's formatter, from the npm package that extracts it from Node's source.

type Library = typeof import("node-inspect-extracted");

/** esbuild replaces the call with the package. Unlike `import`, it runs the package exactly there. */
declare function require(name: "node-inspect-extracted"): Library;

/** The package lists the properties of `Atomics` as it loads. An interpreter with no threads lacks that object. */
function load(): Library {
  Reflect.set(globalThis, "Atomics", {});
  const library = require("node-inspect-extracted");
  Reflect.deleteProperty(globalThis, "Atomics");
  return library;
}

export const { format, formatWithOptions, inspect, stripVTControlCharacters } = load();
