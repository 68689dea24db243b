// Folds each invoice's log into one row. The view `revenue` in loom.toml adds up the rows by plan.

import { type ProjectionEvent, projection } from "loom";

export type Payment = { plan: string; cents: number };

export const revenue = projection("revenue", {
  initial: { plan: "", cents: 0 },
  // An invoice is paid at most once, so its payment is the whole row.
  on: { PAID: (_state, { payload }: ProjectionEvent<Payment>) => payload },
});
