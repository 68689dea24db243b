// The Rust probe's projections, which must give the same rows.

import { type ProjectionEvent, projection } from "loom";

interface Payment {
  cents: number;
  plan: string;
}

export const revenue = projection("revenue", {
  initial: { payments: 0, cents: 0, plan: null as string | null },
  on: {
    PAID: (state, { payload }: ProjectionEvent<Payment>) => ({
      payments: state.payments + 1,
      cents: state.cents + payload.cents,
      plan: payload.plan,
    }),
    REFUNDED: (state) => ({ ...state, cents: 0 }),
    CHARGED_BACK: (state) => ({ ...state, cents: 0 }),
  },
});

interface Trail {
  events: unknown[];
  /** Counts the events that saw `scratch`, which is not in the JSON. */
  leaks: number;
}

function record(state: Trail, event: ProjectionEvent): Trail {
  const { type, payload, sequence, timestamp, executionId, flow, id } = event;
  state.events.push([type, payload, sequence, timestamp, executionId, flow, id]);
  state.leaks += Number("scratch" in state);
  return Object.assign(state, { scratch: undefined });
}

export const trail = projection<Trail>("trail", {
  version: "1",
  initial: { events: [], leaks: 0 },
  on: { NOTED: record, STEP_COMPLETED: record },
});
