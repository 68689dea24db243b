// The example of a test in docs/client-typescript.md.

import { TestServer } from "loom-client/testing";
import { afterAll, expect, test } from "vitest";
import type { Api } from "../api.ts";
import { charge, order } from "../shop.ts";

const server = await TestServer.start<Api>();
afterAll(() => server.stop());

test("an order is charged after three days", async () => {
  server.mock(charge, (_ctx, cents) => ({ paymentId: `pay-${cents}` }));
  const paid = await server.client.run(order, { customer: "c-7", cents: [900, 100] });
  expect(paid.paymentId).toBe("pay-1000");
});
