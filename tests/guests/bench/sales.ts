import { projection } from "loom";

/** The same fold as `Sales` in `src/lib.rs`. */
export const sales = projection("sales", {
  initial: { plan: "", cents: 0 },
  on: {
    STEP_COMPLETED: ({ cents }, { executionId }) => {
      const hash = parseInt(executionId.slice(-7), 16);
      return { plan: `plan-${hash % 7}`, cents: cents + (hash % 10_000) };
    },
  },
});
