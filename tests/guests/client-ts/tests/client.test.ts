// The client and the test kit, against a test server.

import { Client, Failure, parseJson, stringifyJson } from "loom-client";
import { TestServer } from "loom-client/testing";
import { afterAll, afterEach, describe, expect, test, vi } from "vitest";
import type { Api } from "../api.ts";
import { charge, counter, order, total } from "../shop.ts";
import { collect } from "./support/waiting.ts";

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
const ORDER = { customer: "c-1", cents: [5] };

const server = await TestServer.start<Api>({ startTime: "2031-01-01T00:00:00Z" });
const { url, token } = server;
afterAll(() => server.stop());
afterEach(() => {
  server.resetMocks();
  server.skipsTime = true;
});

describe.each([
  ["node:http", new Client<Api>({ url, token })],
  ["fetch", new Client<Api>({ url, token, fetch })],
])("over %s", (transport, client) => {
  test("large integers and awkward text survive the round trip", async () => {
    const value = {
      big: [2n ** 64n + 1n, -(2n ** 53n)],
      safe: 2 ** 53 - 1,
      text: 'é😀\\" 12345678901234567890',
    };
    expect(await client.run("echo", value)).toEqual(value);
  });

  test("a start carries a first message or a first request", async () => {
    const message = { topic: "close", payload: { note: "n" } } as const;
    expect(await client.run("cart", null, { message })).toEqual(["n"]);

    const id = `cart ${transport}?`;
    const first = await client.startWithRequest("cart", null, { name: "add", payload: "a" }, { id });
    const second = await client.startWithRequest("cart", null, { name: "add", payload: "b" }, { id });
    expect([first.reply, first.execution.joined, second.reply, second.execution.joined]).toEqual([
      1,
      false,
      2,
      true,
    ]);
  });

  test("an entity takes each request id once", async () => {
    const entity = await Promise.resolve(client.entity(counter, `a/b #${transport}`));
    expect([await entity.add(2, { id: "r" }), await entity.add(2, { id: "r" })]).toEqual([2, 2]);
    expect([await entity.add(3), await entity.get()]).toEqual([5, 5]);
  });

  test("streams follow an execution to its end", async () => {
    const cart = await client.start("cart");
    await cart.request("add", "a");
    const states: unknown[] = [];
    for await (const { state } of cart.watchSurface()) {
      if (states.push(state) === 1) await cart.request("add", "b");
      else await cart.send("close", { note: "n" });
    }
    expect(states).toEqual([{ items: ["a"] }, { items: ["a", "b"] }]);

    const events = await collect(cart.events());
    expect(events.map((event) => event.sequence)).toEqual([...events.keys()]);
    expect(await collect(cart.events({ after: events[1].position }))).toEqual(events.slice(2));
    await expect(collect(client.execution("missing").events())).rejects.toMatchObject({ code: "not-found" });
  });

  test("a signal ends a wait and a stream", async () => {
    const cart = await client.start("cart");
    const controller = new AbortController();
    const { signal } = controller;
    const waits = Promise.allSettled([cart.result({ signal }), collect(cart.events({ signal }))]);
    await cart.request("add", "a");
    controller.abort("enough");
    expect(await waits).toEqual(Array(2).fill({ status: "rejected", reason: "enough" }));
  });
});

describe("the client", () => {
  const client = server.client;

  test("tells a refusal from a handler's failure and from a cancellation", async () => {
    const cart = await client.start("cart");
    const soldOut = { name: "FlowError", code: "sold_out", data: { item: "unicorn" } };
    await expect(cart.request("add", "unicorn")).rejects.toMatchObject(soldOut);
    const refused = { name: "LoomError", code: "invalid", status: 400, mayHaveTakenEffect: false };
    await expect(cart.request("add", 7 as never)).rejects.toMatchObject(refused);
    await cart.cancel({ reason: "changed my mind" });
    await expect(cart.result()).rejects.toMatchObject({ code: "loom.cancelled", message: "changed my mind" });
    await expect(cart.cancel()).rejects.toMatchObject({ code: "conflict" });
  });

  test("refuses bad arguments before it sends anything", async () => {
    await expect(client.start("echo", { n: 2 ** 60 })).rejects.toThrow("at `n`");
    await expect(client.start("echo", new Map())).rejects.toThrow("JSON cannot hold this Map");
    await expect(client.start("echo", 1, { executionId: "x" } as never)).rejects.toThrow(
      "no option `executionId`",
    );
    await expect(client.start("echo", 1, { timeout: "soon" })).rejects.toThrow("`timeout` must be");
    expect(() => client.entity("counter", "")).toThrow("an entity's key");
    expect(() => new Client()).toThrow("set LOOM_SERVER");
  });

  test("leaves fractions, exponents and digits in text alone", () => {
    const text = '[0.12345678901234567,12345678901234567e3,"\\\\",9007199254740993,"9007199254740993"]';
    expect(parseJson(text)).toEqual([...JSON.parse(text).slice(0, 3), 9007199254740993n, "9007199254740993"]);
    expect(stringifyJson({ a: 1n, b: "1", c: undefined })).toBe('{"a":1,"b":"1"}');
  });

  test("gives the id of a request that outlasts its timeout, and that id gets the reply", async () => {
    server.skipsTime = false;
    const cart = await client.start("cart");
    const late = await cart.request("add", "piano", { timeout: "500ms" }).catch((error) => error);
    expect(late).toMatchObject({ name: "LoomError", id: expect.any(String) });
    server.skipsTime = true;
    expect(await cart.request("add", "piano", { id: late.id })).toBe(1);
    expect(await cart.request("add", "lamp")).toBe(2);
  });

  test("answers each opening of a gate once", async () => {
    const review = await client.start("review", 3);
    const first = await review.gate("approval");
    await review.answer("approval", "a");
    await server.advance(0);
    await expect(first.answer("again")).rejects.toMatchObject({ code: "conflict" });
    const second = await review.gate("approval");
    expect(second.view).toEqual({ round: 1 });
    await second.answer("b");
    await server.advance(0);
    await client.answerByKey(`${review.id}-2`, "c");
    expect(await review.result()).toEqual(["a", "b", "c"]);
  });

  test("lists across pages, by attributes", async () => {
    const attributes = { batch: "b&1", size: 5 };
    for (const n of [1, 2, 3, 4, 5]) await client.run("echo", n, { id: `listed-${n}`, attributes });
    await client.run("echo", 6, { id: "listed-6" });
    const since = new Date("2031-01-01");
    const found = await collect(client.list({ attributes, idPrefix: "listed-", since, pageSize: 2 }));
    expect(found.map((it) => it.executionId).sort()).toEqual([1, 2, 3, 4, 5].map((n) => `listed-${n}`));
    expect((await client.execution("listed-1").describe()).attributes).toEqual({ batch: "b&1", size: "5" });
  });

  test("publishes an event once for each id", async () => {
    const first = await client.publish("order.placed", { n: 1 }, { id: "e-1" });
    expect(await client.execution(first.executions[0]).result()).toEqual({ n: 1 });
    expect((await client.publish("order.placed", { n: 1 }, { id: "e-1" })).delivery).toBe("duplicate");
  });

  test("manages schedules", async () => {
    const { schedules } = client;
    for (const name of ["s-1", "s-2"])
      await schedules.set(name, { flow: "echo", cron: "0 9 * * *", input: name });
    expect((await collect(schedules.list({ pageSize: 1 }))).map((it) => it.name)).toEqual(["s-1", "s-2"]);
    expect((await schedules.pause("s-2")).paused).toBe(true);
    await server.advance("1d");
    expect(await client.execution((await schedules.get("s-1")).lastRun!).result()).toBe("s-1");
    expect((await schedules.resume("s-2")).lastRun).toBeUndefined();
    expect(await client.execution((await schedules.run("s-2"))[0]).result()).toBe("s-2");
    expect(
      await schedules.backfill("s-2", { from: new Date("2030-01-01"), to: new Date("2030-01-03") }),
    ).toHaveLength(2);
    for (const name of ["s-1", "s-2"]) await schedules.delete(name);
    await expect(schedules.delete("s-1")).rejects.toMatchObject({ code: "not-found" });
  });
});

describe("the test kit", () => {
  const client = server.client;

  test("skips to the result, and no further", async () => {
    const bystander = await client.start("review", 1);
    const attempts = vi.fn((attempt: number) => {
      if (attempt === 1) throw Failure.transient("busy", "try later", { retryAfter: "1d" });
      return { paymentId: "p" };
    });
    server.mock(charge, (ctx) => attempts(ctx.attempt.number));
    const before = await server.now();
    const { paidAt } = await client.run(order, ORDER);
    expect(Math.round((paidAt - before.getTime()) / DAY)).toBe(4);
    expect(attempts).toHaveBeenCalledTimes(2);
    // The gate's timeout is the next timer.
    await bystander.answer("approval", "in time");
    expect(await bystander.result()).toEqual(["in time"]);
  });

  test("skips to a reply, and no further", async () => {
    const bystander = await client.start("review", 1);
    const cart = await client.start("cart");
    expect(await cart.request("add", "piano")).toBe(1);
    expect((await bystander.status()).status).toBe("suspended");
    await bystander.cancel();
  });

  test("moves time when it is told to", async () => {
    server.mock("charge", () => ({ paymentId: "p" }));
    const execution = await client.start(order, ORDER);
    await server.advance("2d");
    expect((await execution.status()).waiting).toMatchObject([{ reason: "timer" }]);
    await server.advance(DAY + HOUR);
    expect((await execution.status()).output?.paymentId).toBe("p");
  });

  test("fails a step whose mock is missing or throws", async () => {
    await expect(client.run(order, ORDER)).rejects.toThrow("the tool `charge` has no mock");
    server.mock(charge, () => expect.unreachable("a mock's assertion"));
    await expect(client.run(order, ORDER)).rejects.toThrow("a mock's assertion");
  });

  test("mocks a pure tool only if it is named at the start", async () => {
    expect(() => server.mock(total, () => 1)).toThrow("name it in the `mocks`");
    const other = await TestServer.start({
      manifest: new URL("../loom.toml", import.meta.url),
      mocks: { total: () => 42, charge: (_ctx, cents) => ({ paymentId: `pay-${cents}` }) },
    });
    const paid = await other.client.run(order, ORDER).finally(() => other.stop());
    expect(paid.paymentId).toBe("pay-42");
    await expect(other.now()).rejects.toThrow("has been stopped");
  });

  test("says why the server did not start", async () => {
    await expect(TestServer.start({ binary: "./missing" })).rejects.toThrow("set LOOM_BIN");
    await expect(TestServer.start({ manifest: "missing.toml" })).rejects.toThrow("missing.toml");
  });
});
