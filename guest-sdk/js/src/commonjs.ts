// Loads CommonJS modules, which many npm packages still use, and joins them to ES modules.
//
// A module's name is its name in the bundle. `host/build/src/script/interop.rs` generates the code that calls
// most of the functions here.

const NODE_MODULE_PREFIX = "loom:node/";
/** The interpreter lets this module resolve any name in the bundle. */
const MAIN_MODULE = "loom:main.js";

interface Require {
  (specifier: string): unknown;
  resolve(specifier: string): string;
  cache: Record<string, Module>;
}

interface Module {
  id: string;
  filename: string;
  path: string;
  paths: string[];
  exports: unknown;
  loaded: boolean;
  parent: object;
  children: Module[];
  require: Require;
}

/** The CommonJS modules that have started to run, by path. */
const cache: Record<string, Module> = Object.create(null);
/** What `require` has returned for each ES module, by name. */
const requiredEsModules = new Map<string, unknown>();

/**
 * Returns the path that a module sees as its own. No file is there. The entry file is in `/`, so the folder above
 * it needs a name that `path.join` and `URL` do not remove.
 */
function pathOf(name: string): string {
  return `/${name.replaceAll("../", ".../")}`;
}

function folderOf(path: string): string {
  return path.slice(0, path.lastIndexOf("/")) || "/";
}

function urlOf(name: string): string {
  if (name.startsWith(NODE_MODULE_PREFIX)) return builtinName(name);
  return `file://${encodeURI(pathOf(name)).replace(/[?#]/g, encodeURIComponent)}`;
}

/** Returns `node:fs` for the SDK's module of that name. */
function builtinName(name: string): string {
  return `node:${name.slice(NODE_MODULE_PREFIX.length, -".js".length)}`;
}

function tryResolve(importer: string, specifier: string): string | undefined {
  try {
    return __loom.resolve(importer, specifier);
  } catch {
    return undefined;
  }
}

function resolve(importer: string, specifier: string): string {
  const name =
    tryResolve(importer, specifier) ??
    // A package may pass its `require` to another of its files, whose imports are recorded separately.
    tryResolve(MAIN_MODULE, `${NODE_MODULE_PREFIX}${String(specifier).replace(/^node:/, "")}.js`);
  if (name !== undefined) return name;
  const message =
    `Cannot find module '${specifier}' from ${importer}. Either it is not installed, or the code does not ` +
    "spell out its name, which Loom needs when it builds the script.";
  throw Object.assign(new Error(message), { code: "MODULE_NOT_FOUND" });
}

export function newRequire(importer: string): Require {
  const require = (specifier: string): unknown => load(resolve(importer, specifier), cache[pathOf(importer)]);
  require.resolve = (specifier: string): string => {
    const name = resolve(importer, specifier);
    return name.startsWith(NODE_MODULE_PREFIX) ? specifier : pathOf(name);
  };
  require.cache = cache;
  return require;
}

/** Returns what `require` gives for an ES module, by the rules of Node 22. */
function requireEsModule(name: string): unknown {
  const exports = __loom.moduleExports(name);
  if (name.startsWith(NODE_MODULE_PREFIX)) return exports.default;
  if ("module.exports" in exports) return exports["module.exports"];
  if (!("default" in exports) || "__esModule" in exports) return exports;
  const marked = Object.defineProperty({}, "__esModule", { value: true });
  for (const key of Object.keys(exports)) {
    Object.defineProperty(marked, key, { get: () => exports[key], enumerable: true });
  }
  return marked;
}

/** Returns a module's exports. In a cycle, those are the exports that the module has made so far. */
function load(name: string, parent?: Module): unknown {
  const filename = pathOf(name);
  if (filename in cache) return cache[filename]!.exports;
  if (requiredEsModules.has(name)) return requiredEsModules.get(name);
  const factory = __loom.commonJsFactory(name);
  if (!factory) {
    requiredEsModules.set(name, requireEsModule(name));
    return requiredEsModules.get(name);
  }
  const module: Module = {
    id: filename,
    filename,
    path: folderOf(filename),
    paths: [],
    exports: {},
    loaded: false,
    // A module that has no parent may conclude that it was started from the command line.
    parent: parent ?? {},
    children: [],
    require: newRequire(name),
  };
  cache[filename] = module;
  parent?.children.push(module);
  try {
    factory.call(module.exports, module.exports, module.require, module);
  } catch (error) {
    delete cache[filename];
    throw error;
  }
  module.loaded = true;
  return module.exports;
}

__loom.require = load;

/** Implements `createRequire` of `node:module`. */
export function createRequire(location: string | { href: string }): Require {
  const text = String(location);
  const path = text.startsWith("file://") ? decodeURIComponent(text.slice("file://".length)) : text;
  return newRequire(path.slice(1).replaceAll(".../", "../"));
}

export function fillImportMeta(meta: object, name: string): void {
  const filename = pathOf(name);
  Object.assign(meta, {
    url: urlOf(name),
    filename,
    dirname: folderOf(filename),
    resolve: (specifier: string) => urlOf(resolve(name, specifier)),
  });
}

/** True if a compiler made these exports from an ES module that has a default export. */
function hasCompiledDefault(exports: Exports): boolean {
  return Boolean(exports.__esModule) && "default" in exports;
}

/** Runs the CommonJS module `name`, and returns the value of each of the imported `keys`. */
export function importFromCommonJs(
  name: string,
  keys: string[],
  options: { defaultIsExports: boolean; allowMissing: boolean },
): unknown[] {
  const value = load(name);
  const exports: Exports = Object(value);
  return keys.map((key) => {
    if (key === "default")
      return !options.defaultIsExports && hasCompiledDefault(exports) ? exports.default : value;
    if (key in exports || options.allowMissing) return exports[key];
    throw new SyntaxError(`${name} does not export \`${key}\`; if it is a type, use \`import type\``);
  });
}

/** Returns a stand-in for something that Loom lacks. It can be imported and extended, and any other use throws. */
function unsupported(description: string): unknown {
  function fail(): never {
    throw new Error(`${description} is not available in Loom`);
  }
  return new Proxy(fail, {
    get(target, key) {
      const isHarmless = key in target || (typeof key === "symbol" && key !== Symbol.toPrimitive);
      return isHarmless ? Reflect.get(target, key) : fail();
    },
  });
}

/** Returns the value of each of the imported `keys` of one of Node's modules. */
export function importFromNode(name: string, keys: string[]): unknown[] {
  const exports = __loom.moduleExports(name);
  const properties: Exports = Object(exports.default);
  return keys.map((key) => {
    if (key in exports) return exports[key];
    return key in properties ? properties[key] : unsupported(`\`${key}\` of ${builtinName(name)}`);
  });
}

function namedKeys(exports: Exports): string[] {
  return Array.isArray(exports) ? [] : Object.keys(exports).filter((key) => key !== "default");
}

/** Reads one of all the exports of a module. Some getters throw, to report an export that has been removed. */
function readExport(exports: Exports, key: string): unknown {
  try {
    return exports[key];
  } catch {
    return undefined;
  }
}

/** Returns exports that `asEsModule` turns into the namespace that Node gives for the CommonJS module `name`. */
export function nodeNamespace(name: string): Exports {
  const value = load(name);
  const exports: Exports = Object(value);
  const named = namedKeys(exports).map((key) => [key, readExport(exports, key)]);
  const namespace = { ...Object.fromEntries(named), default: value };
  return Object.defineProperty(namespace, "__esModule", { value: true });
}

/**
 * Returns the source of an ES module that re-exports everything of the CommonJS module `name`. This runs the
 * CommonJS module, because that is the only way to learn the names of its exports.
 */
export function asEsModule(name: string): string {
  const exports: Exports = Object(load(name));
  const namedExports = namedKeys(exports).map((key, index) => {
    const quoted = JSON.stringify(key);
    return `let _${index}; try { _${index} = cjs[${quoted}]; } catch {} export { _${index} as ${quoted} };`;
  });
  const defaultExport = hasCompiledDefault(exports) ? "cjs.default" : "cjs";
  return `const cjs = __loom.require(${JSON.stringify(name)}); export default ${defaultExport}; ${namedExports.join("")}`;
}
