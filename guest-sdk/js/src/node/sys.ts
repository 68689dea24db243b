// `node:sys`, which is an old name for `node:util`.

export * from "./util.ts";
export { default } from "./util.ts";
