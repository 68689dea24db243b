// Installs the globals that ECMAScript does not define. Each is a module in `globals/`, and a bundle holds only
// those that its script may use.

interface CallSite {
  getFileName(): string | null;
  getFunctionName(): string | null;
  getLineNumber(): number;
  getColumnNumber(): number;
}

/** Defines a property whose value is loaded when it is first read. `path` starts at the global object. */
function defineLazily(path: string, load: () => unknown): void {
  const owners = path.split(".");
  const key = owners.pop()!;
  const owner: object = owners.reduce((parent, name) => Reflect.get(parent, name), globalThis);
  const define = (target: object, value: unknown): unknown => {
    Object.defineProperty(target, key, { value, writable: true, configurable: true });
    return value;
  };
  Object.defineProperty(owner, key, {
    get: () => define(owner, load()),
    // An assignment to an object that inherits the property must not change the prototype.
    set(this: object | undefined, value: unknown) {
      define(this ?? owner, value);
    },
    configurable: true,
  });
}

/** Formats a stack trace without the SDK's frames. Positions refer to the files as the user wrote them. */
function prepareStackTrace(error: Error, sites: CallSite[]): string {
  let trace = `${error.name}: ${error.message}`;
  for (const site of sites) {
    const file = site.getFileName();
    if (!file || file.startsWith("loom:")) continue;
    const name = site.getFunctionName();
    const line = Math.max(0, site.getLineNumber());
    const column = Math.max(0, site.getColumnNumber());
    const position = __loom.sourcePosition(file, line, column);
    trace += `\n    at ${name ? `${name} (${position})` : position}`;
  }
  return trace;
}

export function installGlobals(): void {
  Object.assign(globalThis, { self: globalThis, global: globalThis });
  Object.assign(Error, { prepareStackTrace, stackTraceLimit: 32 });
  __loom.asEsModule = (name) => {
    const commonjs = __loom.moduleExports("loom:commonjs.js") as typeof import("./commonjs.ts");
    return commonjs.asEsModule(name);
  };
  // The globals come before their properties, because defining a property loads its owner.
  const globals = Object.entries(__loom.globals);
  for (const isProperty of [false, true]) {
    for (const [path, module] of globals) {
      if (path.includes(".") === isProperty) defineLazily(path, () => __loom.moduleExports(module)[path]);
    }
  }
}
