import { type ProjectionEvent, flow, projection } from "loom";

type Payment = { plan: string; cents: number };

export const sale = flow("sale", async (ctx, payment: Payment) => {
  ctx.emit("PAID", payment);
});

export const paid = projection("paid", {
  initial: { plan: "", cents: 0 },
  on: {
    PAID: (state, { payload }: ProjectionEvent<Payment>) => ({
      plan: payload.plan,
      cents: state.cents + payload.cents,
    }),
  },
});
