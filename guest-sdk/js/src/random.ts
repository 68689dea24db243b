// Secure random bytes. In a flow, they derive from the flow's seed.

export function fillRandom(target: Uint8Array): void {
  target.set(__loom.randomBytes(target.length));
}
