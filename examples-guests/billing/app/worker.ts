// Runs the tools `charge` and `email` on Node, where you can use any vendor's SDK.

import { Failure, Worker } from "loom-client";
import { connect } from "../build/api.ts";
import { chargeCard } from "./processor.ts";

const worker = new Worker(connect(), {
  queue: "billing",
  tools: {
    async charge(ctx, { card, cents }) {
      const outcome = await chargeCard(card, cents, ctx.attempt.idempotencyKey);
      if (outcome === "declined") throw Failure.permanent("card_declined", "the card was declined");
      if (outcome === "unavailable") throw Failure.transient("unavailable", "the processor is unavailable");
    },
    email(_ctx, { customer, text }) {
      console.log(`email to ${customer}: ${text}`);
    },
  },
});
await worker.run();
