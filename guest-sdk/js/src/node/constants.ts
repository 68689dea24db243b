// `node:constants`, from the npm package `unenv`.

export * from "unenv/node/constants";
export { default } from "unenv/node/constants";
