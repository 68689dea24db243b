// The entry file. All the scenarios share one build of it.

export * from "./entities.ts";
export * from "./requests.ts";
export * from "./tools.ts";
