// Tests what a comparison with Node cannot: how a flow ends while it waits for a stream, and back-pressure.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { isChosen } from "./harness.js";
import { Project } from "./project.js";

const SCRIPT = `
  import { flow, tool } from "loom";

  export const echo = tool("echo", (_, value) => value);

  // The stream ignores the failure of the receive, so only Loom can end the read.
  export const main = flow("main", async (ctx, topic) => {
    const undone = [];
    const start = (controller) => void (topic && ctx.receive(topic).then((it) => controller.enqueue(it)));
    const saga = ctx.saga(async (ctx) => {
      await ctx.step(echo, "done", { undo: echo });
      try {
        for await (const _ of new ReadableStream({ start }).pipeThrough(new TransformStream()));
      } finally {
        undone.push(await new Response(new Blob(["streams still work"]).stream()).text());
      }
    });
    const error = await saga.catch((error) => error);
    await new Promise((resolve) => setImmediate(resolve));
    console.log("ended:", undone[0], error.code ?? error.message);
  });

  export const careless = flow("careless", async () => {
    queueMicrotask(() => { throw new Error("from a microtask"); });
    await new ReadableStream().getReader().read();
  });

  // Returns how many MiB the upload took from an endless stream before it stalled.
  export const flood = tool("flood", async (_, url) => {
    let pulled = 0;
    const body = new ReadableStream({ pull: (controller) => controller.enqueue(new Uint8Array(1 << 20).fill(++pulled)) });
    const controller = new AbortController();
    const response = fetch(url, { method: "PUT", body, signal: controller.signal }).catch((error) => error.name);
    for (let before = -1; before !== pulled; await new Promise((resolve) => setTimeout(resolve, 50))) before = pulled;
    controller.abort();
    return [await response, pulled];
  });

  export const upload = flow("upload", (ctx, url) => ctx.step(flood, url));`;

async function testStreams(t) {
  const server = createServer((request) => request.pause());
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const manifest = `
    flows.main = { module = "main.js", tools = ["echo"] }
    flows.careless = { module = "main.js" }
    flows.upload = { module = "main.js", tools = ["flood"] }
    tools.echo = { module = "main.js" }
    tools.flood = { module = "main.js", egress = ["${url}"], idempotent = true, max-body = "1GiB" }`;
  const project = new Project({ "main.js": SCRIPT, "loom.toml": manifest });
  t.after(() => project.remove());

  async function assertUnwound(id, { stderr }, why) {
    assert.match(stderr, new RegExp(`ended: streams still work ${why}`));
    const log = (await project.loom("logs", id, "--json")).stdout;
    assert.equal(log.match(/"STEP_COMPLETED"/g).length, 2, "the step and its compensator both ran");
    assert.doesNotMatch(log, /TIMER_SET/);
  }

  await t.test("a deadlock unwinds a flow that is reading", async () => {
    await assertUnwound("a", await project.loom("run", "main", "--id", "a"), "the flow is deadlocked");
  });

  await t.test("a cancellation unwinds a flow that is reading", async () => {
    await project.loom("run", "main", "--id", "b", "--input", '"topic"');
    await assertUnwound("b", await project.loom("cancel", "b"), "loom.cancelled");
  });

  await t.test("an error in a microtask fails the flow", async () => {
    assert.match((await project.loom("run", "careless")).stderr, /failed: .*Error: from a microtask/);
  });

  await t.test("an upload stops pulling when the server stops reading", async () => {
    const run = await project.loom("run", "upload", "--input", JSON.stringify(url));
    assert(run.ok, run.stderr);
    const [ending, mebibytes] = JSON.parse(run.stdout);
    assert.equal(ending, "AbortError");
    assert(mebibytes < 64, `the upload took ${mebibytes} MiB`);
  });
}

if (isChosen("streams")) test("streams", testStreams);
