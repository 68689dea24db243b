// One entity for each customer. Its handlers run one at a time, so two invoices never race on the totals.

import { Failure, entity } from "loom";
import { z } from "zod";

const Card = z.enum(["good", "flaky", "declined"]);
const Profile = z.object({ name: z.string().min(1).max(100), card: Card });
const Account = z.object({ profile: Profile.nullable(), paidCents: z.int(), unpaidCents: z.int() });

function profileOf(state: z.infer<typeof Account>): z.infer<typeof Profile> {
  // Loom answers for every key, so the entity itself has to tell a customer from a mistyped id.
  if (state.profile === null) throw Failure.permanent("no_account", "this customer has no account");
  return state.profile;
}

export const account = entity("account", {
  initial: { profile: null, paidCents: 0, unpaidCents: 0 },
  stateSchema: Account,
  handlers: {
    open: {
      inputSchema: Profile,
      run(_ctx, state, profile) {
        state.profile = profile;
      },
    },
    changeCard: {
      inputSchema: Card,
      run(_ctx, state, card) {
        profileOf(state).card = card;
      },
    },
    record: {
      inputSchema: z.object({ cents: z.int().positive(), isPaid: z.boolean() }),
      run(_ctx, state, { cents, isPaid }) {
        if (isPaid) state.paidCents += cents;
        else state.unpaidCents += cents;
      },
    },
  },
  queries: {
    summary: {
      outputSchema: Profile.extend({ paidCents: z.int(), unpaidCents: z.int() }),
      run: (state) => ({ ...profileOf(state), paidCents: state.paidCents, unpaidCents: state.unpaidCents }),
    },
  },
});
