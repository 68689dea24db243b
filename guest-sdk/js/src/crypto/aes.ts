// The modes of AES, for `crypto.subtle` and `node:crypto`. Each takes its message in pieces.

import { concat } from "../web/text.ts";
import { isSameBytes } from "./hash.ts";

export const BLOCK_BYTES = 16;
const USUAL_GCM_IV_BYTES = 12;
const GCM_COUNTER_BITS = 32;
const EMPTY = new Uint8Array();

export class Ctr {
  readonly #key: Uint8Array;
  readonly #counter: Uint8Array;
  readonly #counterBits: number;
  #offset = 0;

  constructor(key: Uint8Array, counter: Uint8Array, counterBits: number) {
    this.#key = key;
    this.#counter = counter;
    this.#counterBits = counterBits;
  }

  update(data: Uint8Array): Bytes {
    const output = __loom.crypto.aesCtr(this.#key, this.#counter, this.#counterBits, this.#offset, data);
    this.#offset += data.length;
    return output;
  }
}

export class Cbc {
  /** True if the message has PKCS #7 padding. */
  isPadded = true;
  readonly #key: Uint8Array;
  readonly #isEncrypting: boolean;
  #previousBlock: Uint8Array;
  #pending: Uint8Array = EMPTY;

  constructor(key: Uint8Array, iv: Uint8Array, isEncrypting: boolean) {
    this.#key = key;
    this.#previousBlock = iv;
    this.#isEncrypting = isEncrypting;
  }

  update(data: Uint8Array): Bytes {
    const input = concat([this.#pending, data]);
    let kept = input.length % BLOCK_BYTES;
    // Only `finish` knows that a block is the last one, which holds the padding.
    if (kept === 0 && this.isPadded && !this.#isEncrypting) kept = Math.min(BLOCK_BYTES, input.length);
    this.#pending = input.slice(input.length - kept);
    return this.#transform(input.subarray(0, input.length - kept));
  }

  finish(): Bytes {
    if (!this.isPadded) return this.#transform(this.#pending);
    if (this.#isEncrypting) {
      const block = new Uint8Array(BLOCK_BYTES).fill(BLOCK_BYTES - this.#pending.length);
      block.set(this.#pending);
      return this.#transform(block);
    }
    const block = this.#transform(this.#pending);
    const count = block.at(-1) ?? 0;
    if (count === 0 || !isSameBytes(new Uint8Array(count).fill(count), block.subarray(-count))) {
      throw new Error("bad decrypt: the key, the IV or the data is wrong");
    }
    return block.slice(0, -count);
  }

  #transform(blocks: Uint8Array): Bytes {
    const output = __loom.crypto.aesCbc(this.#key, this.#previousBlock, this.#isEncrypting, blocks);
    if (blocks.length > 0) this.#previousBlock = (this.#isEncrypting ? output : blocks).slice(-BLOCK_BYTES);
    return output;
  }
}

/** GCM as NIST SP 800-38D defines it: CTR, with a tag that GHASH computes from the ciphertext. */
export class Gcm {
  readonly #key: Uint8Array;
  readonly #isEncrypting: boolean;
  readonly #ctr: Ctr;
  readonly #tagMask: Uint8Array;
  readonly #additionalData: Uint8Array[] = [];
  readonly #ciphertext: Uint8Array[] = [];

  constructor(key: Uint8Array, iv: Uint8Array, isEncrypting: boolean) {
    if (iv.length === 0) throw new Error("the IV is empty");
    const isUsualIv = iv.length === USUAL_GCM_IV_BYTES;
    const counter = isUsualIv ? Uint8Array.of(...iv, 0, 0, 0, 1) : __loom.crypto.ghash(key, EMPTY, iv);
    this.#key = key;
    this.#isEncrypting = isEncrypting;
    this.#ctr = new Ctr(key, counter, GCM_COUNTER_BITS);
    this.#tagMask = this.#ctr.update(new Uint8Array(BLOCK_BYTES));
  }

  authenticate(additionalData: Uint8Array): void {
    this.#additionalData.push(new Uint8Array(additionalData));
  }

  update(data: Uint8Array): Bytes {
    const output = this.#ctr.update(data);
    // This is a copy, because the caller may overwrite both arrays.
    this.#ciphertext.push(new Uint8Array(this.#isEncrypting ? output : data));
    return output;
  }

  tag(length: number): Bytes {
    const hash = __loom.crypto.ghash(this.#key, concat(this.#additionalData), concat(this.#ciphertext));
    return hash.map((byte, index) => byte ^ this.#tagMask[index]).slice(0, length);
  }

  hasTag(tag: Uint8Array): boolean {
    return isSameBytes(this.tag(tag.length), tag);
  }
}
