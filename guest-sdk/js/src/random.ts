// Secure random bytes. In a flow, they derive from the flow's seed.

/**
 * A top level that draws such bytes may turn them into a key, a pool of ids or the start of a counter. No two calls
 * may share those, so that top level stays out of the snapshot.
 */
export let hasDrawnSecureBytes = false;

export function noteSecureDraw(): void {
  hasDrawnSecureBytes = true;
}

export function fillRandom(target: Uint8Array): void {
  noteSecureDraw();
  target.set(__loom.randomBytes(target.length));
}
