// The object behind `process.env`.
//
// It asks the host for each variable when that is read. So the host knows which variables a snapshot depends on.

/** The script's own changes. A deleted variable is `undefined`. */
const changes = new Map<string, string | undefined>();

function read(name: string | symbol): string | undefined {
  if (typeof name === "symbol") return undefined;
  return changes.has(name) ? changes.get(name) : __loom.variable(name);
}

function write(name: string | symbol, value: string | undefined): boolean {
  changes.set(String(name), value);
  return true;
}

export const env: Record<string, string | undefined> = new Proxy(
  {},
  {
    get: (target, name) => read(name) ?? Reflect.get(target, name),
    has: (target, name) => read(name) !== undefined || name in target,
    set: (_, name, value) => write(name, String(value)),
    defineProperty: (_, name, { value }) => write(name, String(value)),
    deleteProperty: (_, name) => write(name, undefined),
    ownKeys() {
      const names = new Set([...__loom.variableNames(), ...changes.keys()]);
      return [...names].filter((name) => !changes.has(name) || changes.get(name) !== undefined);
    },
    getOwnPropertyDescriptor(_, name) {
      const value = read(name);
      return value === undefined
        ? undefined
        : { value, writable: true, enumerable: true, configurable: true };
    },
  },
);
