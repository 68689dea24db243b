// A fake card processor. The card `declined` is always refused, and `flaky` fails once for each charge.

import { setTimeout } from "node:timers/promises";

export type Outcome = "approved" | "declined" | "unavailable";

// A real processor stores these. This one forgets them when the worker stops.
const approved = new Set<string>();
const seen = new Set<string>();

/** Charges a card. Like a real processor, it takes the money only once for each idempotency key. */
export async function chargeCard(card: string, cents: number, idempotencyKey: string): Promise<Outcome> {
  const isFirstTry = !seen.has(idempotencyKey);
  seen.add(idempotencyKey);
  await setTimeout(300);
  if (card === "declined") return "declined";
  if (card === "flaky" && isFirstTry) return "unavailable";
  if (!approved.has(idempotencyKey)) console.log(`processor: took ${cents} cents`);
  approved.add(idempotencyKey);
  return "approved";
}
