// CommonJS modules, which much of npm still is.

const loaded = new Map<string, { exports: unknown }>();

__loom.require = (name) => {
  const known = loaded.get(name);
  if (known) return known.exports;
  const fill = __loom.commonJs(name);
  if (!fill) {
    const exports = __loom.namespace(name);
    return "default" in exports ? { __esModule: true, ...exports } : exports;
  }
  const module = {
    exports: {},
    require: (specifier: string) => __loom.require(__loom.resolve(name, specifier)),
  };
  loaded.set(name, module);
  try {
    fill.call(module.exports, module.exports, module.require, module);
  } catch (error) {
    loaded.delete(name);
    throw error;
  }
  return module.exports;
};

/** The source of an ES module with the same exports. Their names are known only once it has run. */
export function asEsModule(name: string): string {
  const exports: Exports = Object(__loom.require(name));
  const keys = Array.isArray(exports) ? [] : Object.keys(exports).filter((key) => key !== "default");
  const named = keys.map(
    (key, at) => `const _${at} = it[${JSON.stringify(key)}]; export { _${at} as ${JSON.stringify(key)} };`,
  );
  const fallback = exports.__esModule && "default" in exports ? "it.default" : "it";
  return `const it = __loom.require(${JSON.stringify(name)}); export default ${fallback}; ${named.join("")}`;
}
