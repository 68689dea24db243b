// The globals beyond ECMAScript's. Each is loaded when it is first read, as most calls use none.

const LAZY: Record<string, string[]> = {
  "web/abort.ts": ["AbortController", "AbortSignal"],
  "web/clone.ts": ["structuredClone"],
  "web/console.ts": ["console"],
  "web/crypto.ts": ["crypto"],
  "web/fetch.ts": ["fetch"],
  "web/messages.ts": ["Headers", "Request", "Response"],
  "web/text.ts": ["TextDecoder", "TextEncoder"],
  "web/timers.ts": ["setTimeout", "clearTimeout", "setInterval", "clearInterval"],
  "web/url.ts": ["URL", "URLSearchParams"],
};

interface CallSite {
  getFileName(): string | null;
  getFunctionName(): string | null;
  getLineNumber(): number;
  getColumnNumber(): number;
}

function sdk<T = Exports>(file: string): T {
  return __loom.namespace(`loom:${file}`) as T;
}

function lazily(name: string, make: () => unknown): void {
  const set = (value: unknown): unknown => {
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
    return value;
  };
  Object.defineProperty(globalThis, name, { get: () => set(make()), set, configurable: true });
}

/** Only the user's frames, at the lines of the files as they were written. */
function prepareStackTrace(error: Error, sites: CallSite[]): string {
  let trace = `${error.name}: ${error.message}`;
  for (const site of sites) {
    const [file, name] = [site.getFileName(), site.getFunctionName()];
    if (!file || file.startsWith("loom:")) continue;
    const place = __loom.locate(file, Math.max(0, site.getLineNumber()), Math.max(0, site.getColumnNumber()));
    trace += `\n    at ${name ? `${name} (${place})` : place}`;
  }
  return trace;
}

export function installGlobals(): void {
  for (const file in LAZY) for (const name of LAZY[file]) lazily(name, () => sdk(file)[name]);
  lazily("process", () => ({ env: __loom.environment() }));
  Object.assign(globalThis, { self: globalThis, global: globalThis });
  Object.assign(Error, { prepareStackTrace, stackTraceLimit: 32 });
  __loom.asEsModule = (name) => sdk<typeof import("./commonjs.ts")>("commonjs.ts").asEsModule(name);
}
