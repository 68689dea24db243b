// Secure random bytes. In a flow, they derive from the flow's seed.
//
// A package may fill a pool of random bytes when it is imported, and hand them out later. Every call would then
// find the same bytes in the snapshot. So each call starts by filling such pools again. A package that has turned
// its bytes into something else, such as the state of a generator, cannot be in a snapshot at all.

interface Pool {
  buffer: WeakRef<ArrayBufferLike>;
  offset: number;
  length: number;
}

/** The buffers that were filled before the snapshot. It is `undefined` once a call has started. */
let pools: Pool[] | undefined = [];

export function fillRandom(target: Uint8Array): void {
  target.set(__loom.randomBytes(target.length));
  pools?.push({ buffer: new WeakRef(target.buffer), offset: target.byteOffset, length: target.length });
}

/** Throws if random bytes were drawn that no call could draw again. */
export function checkPools(): void {
  if (pools?.some(({ buffer }) => !buffer.deref())) throw new Error("it has used up secure random bytes");
}

export function refillPools(): void {
  const filled = pools ?? [];
  pools = undefined;
  for (const pool of filled) {
    const buffer = pool.buffer.deref();
    if (buffer && pool.offset + pool.length <= buffer.byteLength) {
      fillRandom(new Uint8Array(buffer, pool.offset, pool.length));
    }
  }
}
