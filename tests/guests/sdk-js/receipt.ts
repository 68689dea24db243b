import { flow, tool } from "loom";

export const receipt = tool("receipt", async (_, { cents, paidAt }: { cents: number; paidAt: string }) => {
  const amount = new Intl.NumberFormat("de-DE", { style: "currency", currency: "EUR" }).format(cents / 100);
  const day = new Date(paidAt).toLocaleDateString("en-GB", { timeZone: "Asia/Tokyo" });
  const text = `${amount} on ${day}`;
  const digest = await crypto.subtle.digest("SHA-1", new TextEncoder().encode(text));
  return { text, digest: Buffer.from(digest).toString("hex") };
});

export const main = flow("main", (ctx, payment: { cents: number; paidAt: string }) =>
  ctx.step(receipt, payment),
);
