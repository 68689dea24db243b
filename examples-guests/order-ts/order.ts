// An order as a saga: whatever stops it before shipping also refunds the card and frees the stock.
// The tools stand in for a warehouse and a payment provider.

import { Failure, flow, tool } from "loom";

type Order = { id: string; item: string; amountCents: number };

export const order = flow("order", (ctx, order: Order) =>
  ctx.saga(async (ctx) => {
    const reservation = await ctx.step(reserve, order, { undo: release });
    const payment = await ctx.step(charge, order, { undo: refund });
    if (order.amountCents > 100_000) {
      const { approved } = await ctx.gate<{ approved: boolean }>("approval", { view: order, timeout: "3d" });
      if (approved !== true) throw Failure.permanent("rejected", `order ${order.id} was rejected`);
    }
    return { reservation, payment, tracking: await ctx.step(ship, order) };
  }),
);

export const reserve = tool("reserve", (_, order: Order) => `res-${order.id}`);
export const release = tool("release", (ctx, reservation: string) => ctx.emit("stock.released", reservation));
export const refund = tool("refund", (ctx, payment: string) => ctx.emit("payment.refunded", payment));
export const ship = tool("ship", (_, order: Order) => `trk-${order.id}`);

// The first two attempts fail, to show retries.
export const charge = tool("charge", (ctx, order: Order) => {
  if (ctx.attempt.number < 3) throw Failure.transient("provider_busy", "the payment provider is busy");
  return `pay-${order.id}`;
});
