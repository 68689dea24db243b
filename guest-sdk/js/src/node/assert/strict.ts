// `node:assert/strict`.

export * from "../assert.ts";
export {
  deepStrictEqual as deepEqual,
  notDeepStrictEqual as notDeepEqual,
  notStrictEqual as notEqual,
  strict as default,
  strictEqual as equal,
} from "../assert.ts";
