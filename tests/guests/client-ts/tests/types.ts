// Only the type checker reads this file. Each marked line must be an error.

import { Client, type ViewFrame, Worker } from "loom-client";
import type { TestServer } from "loom-client/testing";
import type { ViewFrame as DrawnFrame } from "loom-client/view";
import { expectTypeOf } from "vitest";
import type { Api, ProjectClient } from "../api.ts";
import { charge, counter, order, revenue, review } from "../shop.ts";

export async function generatedTypes(client: ProjectClient): Promise<void> {
  const paid = await client.run("order", { customer: "c", cents: [1] });
  expectTypeOf(paid.paymentId).toEqualTypeOf<string>();
  // @ts-expect-error: there is no such flow.
  await client.start("ordre", { customer: "c", cents: [1] });
  // @ts-expect-error: the input lacks a field.
  await client.start("order", { customer: "c" });
  // @ts-expect-error: the input is required.
  await client.start("order");
  // @ts-expect-error: the schedule's input is wrong.
  await client.schedules.set("s", { flow: "order", cron: "0 9 * * *", input: 7 });

  const cart = client.execution("id", "cart");
  expectTypeOf(await cart.result()).toEqualTypeOf<string[]>();
  expectTypeOf(await cart.request("add", "lamp")).toEqualTypeOf<number>();
  // @ts-expect-error: the payload is wrong.
  await cart.request("add", 7);
  // @ts-expect-error: the message is wrong.
  await cart.send("close", { notes: "" });
  // @ts-expect-error: the first message is wrong.
  await client.start("cart", null, { message: { topic: "close", payload: 7 } });
  const first = await client.startWithRequest("cart", null, { name: "add", payload: "lamp" });
  expectTypeOf(first.reply).toEqualTypeOf<number>();

  expectTypeOf(await client.entity("counter", "k").add(1)).toEqualTypeOf<number>();
  // @ts-expect-error: there is no such handler.
  await client.entity("counter", "k").subtract(1);
  // @ts-expect-error: there is no such tool.
  await new Worker(client, { queue: "media", tools: { rendr: () => 1 } }).run();
}

export async function typesOfDefinitions(client: Client, server: TestServer<Api>): Promise<void> {
  expectTypeOf((await client.run(order, { customer: "c", cents: [1] })).paidAt).toEqualTypeOf<number>();
  // @ts-expect-error: the input is wrong.
  await client.start(review, "twice");
  // @ts-expect-error: an entity cannot be started.
  await client.start(counter);
  expectTypeOf(await client.entity(counter, "k").get()).toEqualTypeOf<number>();
  // @ts-expect-error: the payload is wrong.
  await client.entity(counter, "k").add("one");
  // @ts-expect-error: the mock's output is wrong.
  server.mock(charge, () => ({ paymentId: 7 }));
}

export async function withoutTypes(): Promise<void> {
  const client = new Client();
  const execution = await client.start("anything", { at: "all" }, { message: { topic: "any" } });
  await execution.send("any", await execution.request("any"));
  await client.entity("any", "k").any(await execution.result());
  await new Worker(client, { queue: "q", tools: { any: (_ctx, input: { n: number }) => input.n } }).run();
}

export async function endUserTypes(client: ProjectClient): Promise<void> {
  await client.mintToken({ entity: { flow: "counter", key: "k" }, allow: ["call"] });
  // @ts-expect-error: this action cannot be scoped.
  await client.mintToken({ execution: "id", allow: ["read"] });
  // @ts-expect-error: a token needs an execution or an entity.
  await client.mintToken({ allow: ["watch"] });

  const { rows } = await client.projections.page(revenue, { where: { cents: { gte: 5 } } });
  expectTypeOf(rows[0].state).toEqualTypeOf<{ cents: number; plan: string }>();
  // @ts-expect-error: there is no such comparison.
  await client.projections.page(revenue, { where: { cents: { above: 5 } } });
  const { total } = await client.projections.totals("revenue", { sum: ["cents"] });
  expectTypeOf(total.sums).toEqualTypeOf<{ cents: number | bigint }>();

  // The client and the renderer each declare a frame, and the two must agree.
  expectTypeOf<ViewFrame>().toExtend<DrawnFrame>();
  expectTypeOf<DrawnFrame>().toExtend<ViewFrame>();
}
