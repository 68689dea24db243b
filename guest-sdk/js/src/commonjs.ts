// Loads CommonJS modules, which many npm packages still use.

const loaded = new Map<string, { exports: unknown }>();

__loom.require = (name) => {
  const cached = loaded.get(name);
  if (cached) return cached.exports;
  const factory = __loom.commonJsFactory(name);
  if (!factory) {
    const exports = __loom.moduleExports(name);
    return "default" in exports ? { __esModule: true, ...exports } : exports;
  }
  const module = {
    exports: {},
    require: (specifier: string) => __loom.require(__loom.resolve(name, specifier)),
  };
  loaded.set(name, module);
  try {
    factory.call(module.exports, module.exports, module.require, module);
  } catch (error) {
    loaded.delete(name);
    throw error;
  }
  return module.exports;
};

/**
 * Returns the source of an ES module that re-exports the CommonJS module `name`. This runs the CommonJS
 * module, because that is the only way to learn the names of its exports.
 */
export function asEsModule(name: string): string {
  const exports: Exports = Object(__loom.require(name));
  const keys = Array.isArray(exports) ? [] : Object.keys(exports).filter((key) => key !== "default");
  const namedExports = keys.map((key, index) => {
    const quoted = JSON.stringify(key);
    return `const _${index} = cjs[${quoted}]; export { _${index} as ${quoted} };`;
  });
  const defaultExport = exports.__esModule && "default" in exports ? "cjs.default" : "cjs";
  return `const cjs = __loom.require(${JSON.stringify(name)}); export default ${defaultExport}; ${namedExports.join("")}`;
}
