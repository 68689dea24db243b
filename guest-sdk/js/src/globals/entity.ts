// The class behind `entity`. It is exported as a property called `entity`, so that a bundle has this module only if
// the script has that word.

export { EntityDefinition as "__loom.entity" } from "../entity.ts";
