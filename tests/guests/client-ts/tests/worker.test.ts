// A worker in the test's own process, against a test server.

import { once } from "node:events";
import { Client, Failure, type Handler, Worker, type WorkerOptions } from "loom-client";
import { TestServer } from "loom-client/testing";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { eventually, latch } from "./support/waiting.ts";

const server = await TestServer.start();
const client = server.client;
afterAll(() => server.stop());

/** One worker serves most tests, because a worker takes a second to stop. */
let handler: Handler;
const shared = new Worker(client, {
  queue: "probes",
  concurrency: 4,
  stopOn: [],
  tools: { probe: (ctx, input) => handler(ctx, input), once: (ctx, input) => handler(ctx, input) },
});
void shared.run();
afterAll(() => shared.stop());

function startWorker(options: WorkerOptions, through: Client = client): Worker {
  const worker = new Worker(through, { stopOn: [], ...options });
  void worker.run();
  onTestFinished(() => worker.stop());
  return worker;
}

test("runs as many handlers at once as it may, and keeps large integers", async () => {
  const full = latch();
  let running = 0;
  let most = 0;
  handler = async (_ctx, n: bigint) => {
    most = Math.max(most, ++running);
    if (running === 4) full.open();
    await full.promise;
    await new Promise((resolve) => setTimeout(resolve, 5));
    running--;
    return n + 1n;
  };
  const inputs = Array.from({ length: 20 }, (_, n) => 2n ** 60n + BigInt(n));
  expect(await client.run("job", { tool: "once", inputs })).toEqual(inputs.map((n) => n + 1n));
  expect(most).toBe(4);
});

test("claims and completes waiting tasks in batches", async () => {
  const paths: string[] = [];
  const counting: typeof fetch = (url, init) => {
    paths.push(String(url));
    return fetch(url, init);
  };
  const inputs = [...Array(50).keys()];
  const job = await client.start("job", { tool: "render", inputs });
  await eventually(async () => expect((await job.describe()).frameCount).toBeGreaterThanOrEqual(50));
  startWorker(
    { queue: "media", tools: { render: (_ctx, n) => n } },
    new Client({ url: server.url, token: server.token, fetch: counting }),
  );
  expect(await job.result()).toEqual(inputs);
  expect(paths.filter((path) => path.endsWith("complete-many")).length).toBeLessThan(10);
});

test.each<[string, Handler, string]>([
  ["an exception", () => Promise.reject(new Error("half done \ud83d")), "half done"],
  [
    "another flow's failure",
    () => client.startWithRequest("cart", null, { name: "add", payload: "unicorn" }),
    "none is left",
  ],
  ["an output that is not JSON", () => new Set(), "JSON cannot hold this Set"],
  ["an output that is too large", () => "x".repeat(33 << 20), "cannot be stored"],
])("%s leaves a step in doubt", async (_, failing, message) => {
  handler = failing;
  const job = await client.start("job", { tool: "once", inputs: [1] });
  const inDoubt = [{ reason: "in-doubt", message: expect.stringContaining(message) }];
  await eventually(async () => expect((await job.status()).waiting).toMatchObject(inDoubt));
});

test("a heartbeat brings a cancellation", async () => {
  const began = latch();
  const aborted = latch<unknown>();
  handler = async (ctx) => {
    began.open();
    await once(ctx.signal, "abort");
    aborted.open(ctx.signal.reason);
    ctx.signal.throwIfAborted();
  };
  const job = await client.start("job", { tool: "probe", inputs: [1] });
  await began.promise;
  await job.cancel();
  expect(await aborted.promise).toMatchObject({ code: "cancelled" });
  await expect(job.result()).rejects.toMatchObject({ code: "loom.cancelled" });
});

test("a handler learns that its attempt is over", async () => {
  const aborted = latch<unknown>();
  handler = async (ctx) => {
    await client.tasks.complete(ctx.handle, "from elsewhere");
    await once(ctx.signal, "abort");
    aborted.open(ctx.signal.reason);
    return "too late";
  };
  expect(await client.run("job", { tool: "probe", inputs: [1] })).toEqual(["from elsewhere"]);
  expect(await aborted.promise).toMatchObject({ code: "lost" });
});

test("a task that is handed over is completed by its handle", async () => {
  const handles: string[] = [];
  const bodies: string[] = [];
  const recording: typeof fetch = async (url, init) => {
    const response = await fetch(url, init);
    bodies.push(String(init?.body));
    return response;
  };
  const render: Handler = (ctx) => {
    handles.push(ctx.handle);
    return ctx.handOver("7d");
  };
  const through = new Client({ url: server.url, token: server.token, fetch: recording });
  startWorker({ queue: "media", concurrency: 1, tools: { render } }, through);
  const job = await client.start("job", { tool: "render", inputs: [1] });
  await eventually(() => expect(bodies.join()).toContain('"keepFor":"604800000ms"'));
  await client.tasks.fail(handles[0], Failure.transient("busy", "try again"));
  await eventually(() => expect(handles).toHaveLength(2));

  await expect(client.tasks.complete(handles[0], "stale")).rejects.toMatchObject({ code: "conflict" });
  expect((await client.tasks.heartbeat(handles[1], { keepFor: "1d" })).cancelled).toBe(false);
  await client.tasks.complete(handles[1], "done");
  expect(await job.result()).toEqual(["done"]);
});

test("the next attempt gets the progress as it was when it was set", async () => {
  handler = (ctx) => {
    if (ctx.attempt.number > 1) return ctx.progress;
    const progress = { page: 1 };
    ctx.setProgress(progress);
    progress.page = 2;
    throw Failure.transient("busy", "page 2 is not done", { retryAfter: 0 });
  };
  expect(await client.run("job", { tool: "probe", inputs: [1] })).toEqual([{ page: 1 }]);
});

test("a proxy's own 404 or 5xx is an outage", async () => {
  const refusals: Record<string, number[]> = {
    "claim-many": [404, 500],
    heartbeat: [404],
    "complete-many": [404, 521],
  };
  const proxied: typeof fetch = async (url, init) => {
    const status = refusals[String(url).split("/").at(-1)!]?.shift();
    return status ? new Response("no route", { status }) : await fetch(url, init);
  };
  const render: Handler = async (ctx) => {
    await ctx.heartbeat("begun");
    return ctx.attempt.number;
  };
  const through = new Client({ url: server.url, token: server.token, fetch: proxied });
  startWorker({ queue: "media", tools: { render }, onWarning: () => {} }, through);
  expect(await client.run("job", { tool: "render", inputs: [1] })).toEqual([1]);
  expect(Object.values(refusals).flat()).toEqual([]);
});

test("drainTimeout aborts a handler, and its result still counts", async () => {
  const began = latch();
  const render: Handler = async (ctx) => {
    began.open();
    await once(ctx.signal, "abort");
    return ctx.signal.reason.code;
  };
  const worker = startWorker({ queue: "media", concurrency: 1, drainTimeout: 0, tools: { render } });
  const job = await client.start("job", { tool: "render", inputs: [1] });
  await began.promise;
  await worker.stop();
  expect(await job.result()).toEqual(["shutdown"]);
});

test("an unknown queue is a warning, and a bad token is an error", async () => {
  const warned = latch<Error>();
  startWorker({ queue: "medai", tools: { render: () => 1 }, onWarning: warned.open });
  expect((await warned.promise).message).toContain("medai");

  const stranger = new Client({ url: server.url, token: "wrong" });
  const refused = new Worker(stranger, { queue: "media", tools: { render: () => 1 } }).run();
  await expect(refused).rejects.toMatchObject({ code: "unauthenticated" });
});
