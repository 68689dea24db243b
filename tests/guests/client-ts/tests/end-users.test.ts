// Scoped tokens, links, projections, views and tenants. The examples in the manual's pages come from here.

import { Client, type Status } from "loom-client";
import { TestServer } from "loom-client/testing";
import { LoomView } from "loom-client/view";
import { projection } from "loom";
import { afterAll, describe, expect, test, vi } from "vitest";
import type { Api } from "../api.ts";
import { counter, revenue } from "../shop.ts";
import { Proxy } from "./support/proxy.ts";
import { collect } from "./support/waiting.ts";

const FORM = "root-1";
const CLOSE = "root-2";

const server = await TestServer.start<Api>({ skipsTime: false });
const { url } = server;
const client = new Client({ url, token: server.token });
const proxy = new Proxy();
proxy.target = url;
await proxy.listen();
afterAll(async () => {
  proxy.close();
  await server.stop();
});

/** Starts a subscription, and waits until it takes requests. */
async function subscribe(id: string): Promise<void> {
  await (await client.start("subscription", null, { id })).gate("close");
}

async function watcherOf(execution: string): Promise<Client> {
  const { token } = await client.mintToken({ execution, allow: ["watch", "send"], expires: 60_000 });
  return new Client({ url, token, fetch });
}

describe("a scoped token", () => {
  test("reaches only its own execution, actions and names", async () => {
    await Promise.all([subscribe("sub-7"), subscribe("other")]);
    const { token } = await client.mintToken({
      execution: "sub-7",
      allow: ["watch", "call"],
      only: ["pay"],
      expires: "15m",
      for: "user-7",
    });

    const browser = new Client({ url, token, fetch });
    const own = browser.execution("sub-7");
    expect(await own.request("pay", { cents: 5, plan: "scoped" })).toBe("thanks");
    expect((await own.surface()).state).toEqual({ cents: 5 });
    expect(await own.status()).toEqual({ executionId: "sub-7", status: expect.any(String) });
    for (const call of [() => own.request("credit"), () => own.describe(), () => own.gate("close")]) {
      await expect(call()).rejects.toMatchObject({ code: "forbidden" });
    }
    await expect(browser.execution("other").status()).rejects.toMatchObject({ code: "not-found" });

    await client.execution("sub-7").answer("close", "secret");
    await expect(own.result()).rejects.toMatchObject({ code: "withheld" });
    const misspelt = { execution: "sub-7", allow: ["call" as const], onyl: ["pay"] };
    await expect(client.mintToken(misspelt)).rejects.toThrow("has no option `onyl`");
  });

  test("calls its entity", async () => {
    const { token } = await client.mintToken({ entity: { flow: counter, key: "k" }, allow: ["call"] });
    const browser = new Client({ url, token });
    expect(await browser.entity(counter, "k").add(2)).toBe(2);
    await expect(browser.entity(counter, "other").get()).rejects.toMatchObject({ code: "not-found" });
  });

  test("gets status and progress from a stream, with children's progress kept apart", async () => {
    await client.start("parent", null, { id: "family" });
    const family = (await watcherOf("family")).execution("family");
    const own: string[] = [];
    const children: string[] = [];
    const statuses: Status[] = [];
    const events = family.events({
      onProgress: ({ delta }) => own.push(delta),
      onChildProgress: ({ delta }) => children.push(delta),
      onStatus: (status) => statuses.push(status) === 1 && family.send("go"),
    });
    expect(await collect(events)).toEqual([]);
    expect([own, children, statuses.at(-1)]).toEqual([["own"], ["child's"], "completed"]);
  });

  test("sees the user's side of a transcript", async () => {
    const usage = { inputTokens: 1, outputTokens: 1, costUsd: 0 };
    server.mock("model", () => ({ message: { role: "assistant", text: "Hi." }, stop: "end", usage }));
    await client.run("assistant", { prompt: "Hello" }, { id: "talk" });
    const talk = (await watcherOf("talk")).execution("talk");
    const said = [
      { role: "user", text: "Hello" },
      { role: "assistant", text: "Hi." },
    ];
    expect((await collect(talk.transcript())).map(({ payload }) => payload)).toMatchObject(said);
    expect((await collect(talk.events())).map(({ payload }) => payload)).toMatchObject(said);
  });

  test("comes from a function, which is called again when the server refuses it", async () => {
    await client.run("echo", 1, { id: "done" });
    const { token } = await client.mintToken({ execution: "done", allow: ["watch"] });
    const renewing = () => vi.fn(async () => token).mockResolvedValueOnce("stale");

    const source = renewing();
    const done = new Client({ url, token: source }).execution("done");
    const statuses = await Promise.all([done.status(), done.status(), done.status()]);
    expect(statuses.map(({ status }) => status)).toEqual(["completed", "completed", "completed"]);
    expect(source).toHaveBeenCalledTimes(2);
    expect(await collect(new Client({ url, token: renewing() }).execution("done").events())).toEqual([]);

    const refused = new Client({ url, token: () => "stale" }).execution("done");
    await expect(refused.status()).rejects.toMatchObject({ status: 401 });
    await expect(collect(refused.events())).rejects.toMatchObject({ status: 401 });
    const hanging = new Client({ url, token: () => new Promise(() => {}), timeout: 1 });
    await expect(hanging.execution("done").status()).rejects.toMatchObject({ code: "timeout" });
  });
});

test("a link leads to its gate's page", async () => {
  await subscribe("linked");
  const link = await client.execution("linked").link("close", { for: "boss@example.com", expires: "3d" });
  expect(link.url.startsWith(`${url}/links/`)).toBe(true);
  const page = await (await fetch(link.url)).text();
  expect(page).toContain("Close it?");
  expect(page).toContain("boss@example.com");
});

describe("a view", () => {
  test("takes an action once, and refuses one on an old frame", async () => {
    await subscribe("sub-8");
    const client = new Client({ url: proxy.url, token: server.token });
    proxy.faults.push({ path: "/actions" });

    const frame = await client.views.get("account", { execution: "sub-8" });
    const reply = await client.views.act(frame, "root-1", { values: { cents: 700 } });

    expect([reply, proxy.faults]).toEqual(["thanks", []]);
    expect((await client.execution("sub-8").surface()).state).toEqual({ cents: 700 });
    await expect(client.views.act(frame, CLOSE)).rejects.toMatchObject({ code: "conflict" });
    const fresh = await client.views.get("account", { execution: "sub-8" });
    const negative = client.views.act(fresh, FORM, { values: { cents: -1 } });
    await expect(negative).rejects.toMatchObject({ name: "FlowError", code: "negative" });
  });

  test("is followed with a scoped token until it ends", async () => {
    await subscribe("followed");
    const { token } = await client.mintToken({ execution: "followed", allow: ["watch", "answer"] });
    const { views } = new Client({ url, token, fetch });
    expect((await views.list()).map(({ name }) => name)).toEqual(["account"]);
    const ended: boolean[] = [];
    for await (const frame of views.watch("account", { execution: "followed" })) {
      if (ended.push(frame.ended) === 1) await views.act(frame, CLOSE);
    }
    expect([ended[0], ended.at(-1)]).toEqual([false, true]);
    expect(await client.execution("followed").result()).toBe("closed");
  });

  test("carries progress", async () => {
    const parent = await client.start("parent");
    const deltas: string[] = [];
    const onProgress = ({ delta }: { delta: string }) => deltas.push(delta);
    for await (const frame of client.views.watch("shouts", { execution: parent.id, onProgress })) {
      if (!frame.ended) await parent.send("go", null, { id: "once" });
    }
    expect(deltas[0]).toBe("own");
  });

  test("has a renderer that loads without a DOM", () => {
    expect(LoomView.observedAttributes).toContain("execution");
  });
});

describe("a projection", () => {
  test("is filtered, sorted, paged and summed", async () => {
    for (const cents of [700, 50, 900]) {
      await subscribe(`pro-${cents}`);
      await client.execution(`pro-${cents}`).request("pay", { cents, plan: "pro" });
    }
    const large: number[] = [];

    const where = { plan: "pro", cents: { gte: 100 } };
    for await (const row of client.projections.rows(revenue, { where, sort: "-cents" })) {
      large.push(row.state.cents);
    }
    const { groups } = await client.projections.totals(revenue, { groupBy: "plan", sum: ["cents"] });

    expect(large).toEqual([900, 700]);
    expect(groups).toContainEqual({ key: "pro", count: 3, sums: { cents: 1650 } });
    const { projections } = client;
    const small = { where: { plan: "pro" }, sort: "cents", pageSize: 2 };
    const all = await collect(projections.rows(revenue, small));
    expect(all.map(({ state }) => state.cents)).toEqual([50, 700, 900]);
    const { next } = await projections.page(revenue, small);
    expect((await projections.page(revenue, { ...small, cursor: next })).rows).toEqual([all[2]]);
    expect(await projections.totals(revenue, { where })).toEqual({
      groups: [],
      total: { count: 2, sums: {} },
    });

    await projections.rebuild(revenue);
    expect(await projections.state(revenue, "pro-50")).toEqual({ cents: 50, plan: "pro" });
    expect(await projections.list()).toMatchObject([{ name: "revenue", status: "live" }]);
    const unset = projections.page(revenue, { where: { plan: undefined as never } });
    await expect(unset).rejects.toThrow("the condition on `plan` is undefined");
  });

  test("is a plain fold in a unit test", () => {
    const paid = { type: "PAID", payload: { cents: 700, plan: "pro" } };
    expect(revenue.fold([paid, paid])).toMatchObject({ cents: 1400, plan: "pro" });

    expect(revenue.fold([{ type: "toString" }, paid], { cents: 1, plan: "" }).cents).toBe(701);
    const foldWith = (A: (state: { n: unknown }) => any) =>
      projection("p", { initial: { n: 0 as unknown }, on: { A } }).fold([{ type: "A" }, { type: "A" }]);
    expect(foldWith(({ n }) => ({ n: n === 0 ? new Date(0) : typeof n }))).toEqual({ n: "string" });
    expect(() => foldWith(() => {})).toThrow("returned nothing");
    expect(() => foldWith(({ n }) => n)).toThrow("not an object");
    expect(() => foldWith(async (state) => state)).toThrow("cannot be async");
  });
});

test("a tenant is created, used and deleted", async () => {
  await client.tenants.set("acme", { budget: { costUsd: 20, per: "30d" } });

  await client.tenants.set("idle");
  expect(await collect(client.tenants.list())).toMatchObject([
    { name: "acme", source: "api", budget: { costUsd: 20 } },
    { name: "idle" },
  ]);
  const acme = new Client({ url, token: server.token, tenant: "acme" });
  const { id } = await acme.start("subscription", null, { id: "s" });
  await acme.execution(id).request("pay", { cents: 3, plan: "acme" });
  expect((await acme.projections.totals(revenue, { sum: ["cents"] })).total.sums.cents).toBe(3);
  expect((await acme.mintToken({ execution: id, allow: ["watch"] })).executionId).toBe("acme~~s");

  proxy.faults.push({ path: "/delete" });
  await new Client({ url: proxy.url, token: server.token }).tenants.delete("idle");
  expect((await collect(client.tenants.list())).map(({ name }) => name)).toEqual(["acme"]);
});
