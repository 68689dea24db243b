// `Blob` and `File`. A blob's bytes are in memory and never change, so slices and clones share them.

import {
  cloneSelf,
  defineInterface,
  isObject,
  requireArguments,
  toChoice,
  toList,
  toOptions,
  wellFormed,
} from "./idl.ts";
import { type ReadableStream, streamOf } from "./streams.ts";
import { bytesOf, concat, decodeUtf8, isBufferSource, withoutBom } from "./text.ts";

/** Returns a blob's own bytes, which the caller must not change. */
export let blobBytes: (blob: Blob) => Uint8Array;
/** Gives `bytes` to a blob that was just created, without copying them. */
let adopt: <T extends Blob>(blob: T, bytes: Uint8Array) => T;

function normalizeType(type: unknown = ""): string {
  const text = `${type}`;
  return /^[ -~]*$/.test(text) ? text.toLowerCase() : "";
}

function toParts(parts: Iterable<unknown>): (Blob | BufferSource | string)[] {
  if (!isObject(parts) || !(Symbol.iterator in parts)) throw new TypeError("a blob's parts must be an array");
  return Array.from(parts, (part) => (part instanceof Blob || isBufferSource(part) ? part : `${part}`));
}

/** Converts an index of `slice`. Web IDL rounds a half to the even neighbour. */
function toIndex(value: number | undefined): number | undefined {
  if (value === undefined) return undefined;
  const rounded = Math.round(value);
  return Math.abs(value % 1) === 0.5 && rounded % 2 !== 0 ? rounded - 1 : rounded;
}

export class Blob {
  static {
    blobBytes = (blob) => blob.#bytes;
    adopt = (blob, bytes) => {
      blob.#bytes = bytes;
      return blob;
    };
  }

  #bytes: Uint8Array;
  readonly #type: string;

  constructor(parts: Iterable<unknown> = [], options?: BlobPropertyBag) {
    const list = toParts(parts);
    const given = toOptions(options);
    const { endings = "transparent" } = given;
    const hasNativeEndings = toChoice("endings", endings, ["transparent", "native"]) === "native";
    this.#type = normalizeType(given.type);
    const chunks = list.map((part) => {
      if (typeof part === "string")
        return __loom.encodeText(hasNativeEndings ? part.replace(/\r\n?/g, "\n") : part);
      return part instanceof Blob ? part.#bytes : bytesOf(part);
    });
    this.#bytes = list.length === 1 && !isBufferSource(list[0]) ? chunks[0] : concat(chunks);
  }

  get size(): number {
    return this.#bytes.length;
  }

  get type(): string {
    return this.#type;
  }

  slice(start: number | undefined = undefined, end?: number, type?: string): Blob {
    return blobOf(this.#bytes.subarray(toIndex(start), toIndex(end)), type);
  }

  stream(): ReadableStream {
    return streamOf(this.#bytes);
  }

  async text(): Promise<string> {
    return withoutBom(decodeUtf8(this.#bytes));
  }

  async bytes(): Promise<Uint8Array<ArrayBuffer>> {
    return this.#bytes.slice();
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return this.#bytes.slice().buffer;
  }

  [cloneSelf](): Blob {
    return blobOf(this.#bytes, this.#type);
  }
}
defineInterface(Blob);

/** Makes a blob without copying `bytes`, which must never change afterwards. */
export function blobOf(bytes: Uint8Array, type?: string): Blob {
  return adopt(new Blob([], { type }), bytes);
}

export class File extends Blob {
  readonly #name: string;
  readonly #lastModified: number;

  constructor(parts: Iterable<unknown>, name: unknown, options: FilePropertyBag | undefined = undefined) {
    requireArguments(arguments.length, 2);
    super(toList("a file's parts", parts), options);
    this.#name = wellFormed(name);
    const { lastModified = Date.now() } = toOptions(options);
    this.#lastModified = Math.trunc(lastModified) || 0;
  }

  get name(): string {
    return this.#name;
  }

  get lastModified(): number {
    return this.#lastModified;
  }

  override [cloneSelf](): File {
    return new File([this], this.#name, { type: this.type, lastModified: this.#lastModified });
  }
}
defineInterface(File);
