// Installs the globals that ECMAScript does not define. Most calls use none of them, so each is loaded
// when it is first read.

const GLOBALS_BY_FILE: Record<string, string[]> = {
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

function loadSdkModule<T = Exports>(file: string): T {
  return __loom.moduleExports(`loom:${file}`) as T;
}

function defineLazyGlobal(name: string, load: () => unknown): void {
  const set = (value: unknown): unknown => {
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
    return value;
  };
  Object.defineProperty(globalThis, name, { get: () => set(load()), set, configurable: true });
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
  for (const file in GLOBALS_BY_FILE) {
    for (const name of GLOBALS_BY_FILE[file]) defineLazyGlobal(name, () => loadSdkModule(file)[name]);
  }
  defineLazyGlobal("process", () => ({ env: __loom.environment() }));
  Object.assign(globalThis, { self: globalThis, global: globalThis });
  Object.assign(Error, { prepareStackTrace, stackTraceLimit: 32 });
  __loom.asEsModule = (name) => loadSdkModule<typeof import("./commonjs.ts")>("commonjs.ts").asEsModule(name);
}
