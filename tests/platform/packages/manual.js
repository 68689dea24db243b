// The example in `docs/packages.md`.

import { tool } from "loom";
import Stripe from "stripe";

export const charge = tool("charge", async (ctx, { cents }) => {
  const stripe = new Stripe(process.env.STRIPE_KEY);
  const { idempotencyKey } = ctx.attempt;
  const intent = await stripe.paymentIntents.create({ amount: cents, currency: "eur" }, { idempotencyKey });
  return intent.id;
});
