// `node:path`. Loom's paths are POSIX paths on every machine.

export * from "./path/posix.ts";
export { default } from "./path/posix.ts";
