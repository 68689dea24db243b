// Lost responses, killed servers and killed workers, against `loom serve` with its store on disk.

import { Client } from "loom-client";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import type { Api } from "../api.ts";
import { Process, Server } from "./support/processes.ts";
import { eventually } from "./support/waiting.ts";

const server = new Server();
const { proxy } = server;
let client: Client<Api>;

beforeAll(async () => {
  await server.deployAndStart();
  client = new Client({ url: proxy.url, token: server.token });
});
afterEach(() => expect(proxy.faults.splice(0), "faults that never happened").toEqual([]));
afterAll(async () => {
  await server.kill();
  proxy.close();
});

describe("a call whose response is lost takes effect once", () => {
  test("a start, a request and a message", async () => {
    proxy.faults.push(
      { path: "/executions" },
      { path: "/requests" },
      { path: "/messages" },
      { path: "/add" },
    );
    const { execution } = await client.startWithRequest("cart", null, { name: "add", payload: "a" });
    expect(await execution.request("add", "b")).toBe(2);
    expect((await execution.send("close", { note: "n" })).delivery).toBe("duplicate");
    expect(await execution.result()).toEqual(["a", "b", "n"]);
    expect(await client.entity("counter", "lost").add(1)).toBe(1);
  });

  test("an answer, which never reaches the next gate", async () => {
    const review = await client.start("review", 2);
    const secondGate = () => review.gate("approval#1");
    proxy.faults.push({ path: "/resume", meanwhile: secondGate });
    expect((await review.answer("approval", "first")).delivery).toBe("duplicate");
    proxy.faults.push({ path: "/resume" });
    expect((await (await secondGate()).answer("second")).delivery).toBe("duplicate");
    expect(await review.result()).toEqual(["first", "second"]);
  });

  test("but somebody else's answer is not taken for the caller's", async () => {
    const review = await client.start("review", 1);
    await review.answer("approval", "no");
    proxy.faults.push({ path: "/resume" });
    await expect(review.answer("approval", "yes")).rejects.toMatchObject({ code: "conflict" });
  });

  test("a cancellation, an event and the deletion of a schedule", async () => {
    const cart = await client.start("cart");
    await client.schedules.set("gone", { flow: "echo", cron: "0 0 1 1 *" });
    proxy.faults.push({ path: "/cancel", meanwhile: () => cart.result().catch(() => {}) });
    proxy.faults.push({ path: "/v1/events" }, { path: "/delete" });
    expect((await cart.cancel()).delivery).toBe("duplicate");
    expect((await client.publish("order.placed", 1)).delivery).toBe("duplicate");
    await client.schedules.delete("gone");
  });

  test("a start that runs an id anew is not repeated", async () => {
    proxy.faults.push({ path: "/executions" });
    const uncertain = { code: "unreachable", mayHaveTakenEffect: true, executionId: "anew" };
    await expect(client.start("echo", 1, { id: "anew", ifEnded: "anew" })).rejects.toMatchObject(uncertain);
  });
});

test("429 and 503 are retried, and 500 is not", async () => {
  proxy.faults.push({ path: "/executions", status: 429 }, { path: "/executions", status: 503 });
  expect(await client.run("echo", "through")).toBe("through");
  proxy.faults.push({ path: "/executions", status: 500 });
  await expect(client.run("echo", 1)).rejects.toMatchObject({ status: 500, mayHaveTakenEffect: true });
});

test("a run anew whose result cannot be read says that it has started", async () => {
  proxy.faults.push({ path: "/result", status: 500 });
  const started = { status: 500, mayHaveTakenEffect: true, executionId: "unread" };
  await expect(client.run("echo", 1, { id: "unread", ifEnded: "anew" })).rejects.toMatchObject(started);
});

test("every poll of a request sends the payload as it was at the call", async () => {
  const payloads: unknown[] = [];
  const slow: typeof fetch = async (_url, init) => {
    const body = JSON.parse(String(init?.body));
    payloads.push((body.request ?? body).payload);
    const reply = { status: payloads.length % 2 === 1 ? "running" : "completed" };
    return Response.json(body.request ? { executionId: "e", reply } : reply);
  };
  const mocked = new Client({ url: proxy.url, fetch: slow });
  const payload = { n: 1 };
  const requested = mocked.execution("e").request("add", payload);
  payload.n = 2;
  await requested;
  const started = mocked.startWithRequest("cart", null, { name: "add", payload });
  payload.n = 3;
  await started;
  expect(payloads).toEqual([{ n: 1 }, { n: 1 }, { n: 2 }, { n: 2 }]);
});

describe("a worker process", () => {
  async function startWorker(): Promise<Process> {
    const variables = { LOOM_SERVER: proxy.url, LOOM_TOKEN: server.token };
    const worker = new Process(process.execPath, ["build/out/tests/support/worker.js"], variables);
    onTestFinished(() => worker.kill());
    await worker.says("listening");
    return worker;
  }

  const firstAttempt = (name: string) => [{ name, attempt: 1, earlier: null }];

  test("survives SIGKILL of the server, as do a wait and a stream", async () => {
    const worker = await startWorker();
    // The tool `once` is not idempotent, so its step would be in doubt if anything were lost.
    const job = await client.start("job", { tool: "once", inputs: ["a"] });
    const result = job.result();
    const sequences: number[] = [];
    const streamed = (async () => {
      for await (const event of job.events()) sequences.push(event.sequence);
    })();
    await worker.says("began a");
    await eventually(() => expect(sequences).not.toEqual([]));

    await server.kill();
    worker.tell("a");
    await worker.says("ended a");
    await worker.says("the server is not available");
    const next = client.start("job", { tool: "once", inputs: ["b"] });
    await server.start();

    expect(await result).toEqual(firstAttempt("a"));
    await streamed;
    expect(sequences).toEqual([...Array((await job.describe()).sequence + 1).keys()]);
    expect(proxy.calls.some((call) => call.lastEventId !== undefined)).toBe(true);
    await worker.says("began b");
    worker.tell("b");
    expect(await (await next).result()).toEqual(firstAttempt("b"));
  });

  test("is killed, and the next attempt gets its progress", async () => {
    const doomed = await startWorker();
    const job = await client.start("job", { tool: "probe", inputs: ["c"] });
    await doomed.says("began c");
    await doomed.kill();
    const successor = await startWorker();
    await successor.says("began c");
    successor.tell("c");
    expect(await job.result()).toEqual([{ name: "c", attempt: 2, earlier: "saved by attempt 1" }]);
  });

  test.each([
    ["arrives late", true],
    ["is lost", false],
  ])("drains on SIGTERM, with a claim whose response %s", async (_, delivers) => {
    const worker = await startWorker();
    const running = await client.start("job", { tool: "once", inputs: ["running"] });
    await worker.says("began running");
    const terminate = async () => {
      worker.signal("SIGTERM");
      await worker.says("got SIGTERM");
    };
    proxy.faults.push({ path: "/claim-many", containing: "in flight", meanwhile: terminate, delivers });
    proxy.faults.push({ path: "/complete-many" });
    const inFlight = await client.start("job", { tool: "once", inputs: ["in flight"] });
    await worker.says("began in flight");
    const unclaimed = await client.start("job", { tool: "once", inputs: ["unclaimed"] });

    worker.tell("running");
    worker.tell("in flight");
    expect(await worker.exited).toBe(0);
    expect(worker.lines.at(-1)).toBe("drained");
    expect(worker.lines.join()).not.toMatch(/unclaimed|not stored/);
    expect(await running.result()).toEqual(firstAttempt("running"));
    expect(await inFlight.result()).toEqual(firstAttempt("in flight"));
    await unclaimed.cancel();
    await expect(unclaimed.result()).rejects.toMatchObject({ code: "loom.cancelled" });
  });
});
