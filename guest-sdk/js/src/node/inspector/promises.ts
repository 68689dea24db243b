// `node:inspector/promises`, which imports but throws when it is used.

export * from "../inspector.ts";
export { default } from "../inspector.ts";
