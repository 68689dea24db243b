// The base class of hashes and ciphers. They are streams in Node, but few callers use them so, and setting up a
// stream costs far more than hashing a short text.

import { Transform } from "../../node/stream.ts";

export type Done = (error?: Error | null, chunk?: unknown) => void;

/** A `Transform` whose constructor runs when something first reads the stream's state. */
export class LazyTransform {
  readonly #options: object | undefined;

  constructor(options?: object) {
    this.#options = options;
  }

  static {
    Object.setPrototypeOf(this.prototype, Transform.prototype);
    for (const name of ["_readableState", "_writableState"]) {
      Object.defineProperty(this.prototype, name, {
        get(this: LazyTransform): unknown {
          Reflect.apply(Transform, this, [this.#options]);
          return Reflect.get(this, name);
        },
        set(this: LazyTransform, value: unknown) {
          Object.defineProperty(this, name, { value, writable: true, enumerable: true, configurable: true });
        },
        configurable: true,
      });
    }
  }
}
