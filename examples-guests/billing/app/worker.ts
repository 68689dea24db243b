// Runs the tools on Node, where you can use any vendor's SDK. Emails go to the terminal.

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
    // Anybody who has the link can answer, so a real mailer must keep it out of its logs.
    emailLink(_ctx, { text, link }) {
      console.log(`email to ${link.for}: ${text} Decide at ${link.url}`);
    },
  },
});
await worker.run();
