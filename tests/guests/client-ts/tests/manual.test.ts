// The examples of the client and the worker in docs/client-typescript.md.

import { Failure, Worker } from "loom-client";
import { TestServer } from "loom-client/testing";
import { afterAll, expect, test, vi } from "vitest";
import { type Api, connect } from "../api.ts";

const server = await TestServer.start<Api>();
afterAll(() => server.stop());

test("the client finds its server in the environment", async () => {
  vi.stubEnv("LOOM_SERVER", server.url);
  vi.stubEnv("LOOM_TOKEN", server.token);

  const client = connect();
  const cart = await client.start("cart", null, { id: "cart-7", attributes: { customer: "c-7" } });
  const count = await cart.request("add", "lamp");
  await cart.send("close", { note: "leave it at the door" });
  const items = await cart.result();
  const visits = await client.entity("counter", "c-7").add(1);

  expect([count, items, visits]).toEqual([1, ["lamp", "leave it at the door"], 1]);
});

test("a worker resumes from its progress", async () => {
  const client = server.client;
  const rendered: number[] = [];
  async function renderPage(page: number, _signal: AbortSignal): Promise<void> {
    if (rendered.push(page) === 2) throw Failure.transient("busy", "the printer is busy");
  }

  const worker = new Worker(client, {
    queue: "media",
    concurrency: 8,
    tools: {
      render: async (ctx, pages) => {
        for (let page = Number(ctx.progress ?? 0); page < Number(pages); page++) {
          await renderPage(page, ctx.signal);
          ctx.setProgress(page + 1);
        }
        return { pages };
      },
    },
  });
  const running = worker.run();

  expect(await client.run("job", { tool: "render", inputs: [3] })).toEqual([{ pages: 3 }]);
  expect(rendered).toEqual([0, 1, 1, 2]);
  await worker.stop();
  await running;
});
