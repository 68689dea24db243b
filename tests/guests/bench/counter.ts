import { entity } from "loom";

export const counter = entity("counter", {
  initial: { n: 0 },
  handlers: { add: (_, state, by: number) => (state.n += by) },
  queries: { get: (state) => state.n },
});
