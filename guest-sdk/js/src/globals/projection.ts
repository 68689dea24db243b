// The class behind `projection`. It is exported as a property called `projection`, so that a bundle has this module
// only if the script has that word.

export { ProjectionDefinition as "__loom.projection" } from "../projection.ts";
