// A view as an MCP App, inside the official SDK's host side.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  RESOURCE_MIME_TYPE,
  getToolUiResourceUri,
  isToolVisibilityAppOnly,
} from "@modelcontextprotocol/ext-apps/app-bridge";
import { MARKUP, bundle, call, openPage, operator, screenshot, startUntilParked } from "./harness.js";

const script = await bundle("mcp-host-page.js");

async function openHost(t, token) {
  const page = await openPage(t, script);
  await page.evaluate((token) => window.connect(token), token);
  return page;
}

function callTool(page, name, fields) {
  return page.evaluate((params) => window.client.callTool(params), { name, arguments: fields });
}

async function listTools(page) {
  const { tools } = await page.evaluate(() => window.client.listTools());
  return Object.fromEntries(tools.map((tool) => [tool.name, tool]));
}

async function createToken(name, actions) {
  return (await call("tokens", { name, grant: { actions } })).token;
}

test("a user fills in a form and approves in the app, and markup stays text", async (t) => {
  const page = await openHost(t, await createToken("chat", ["start", "watch", "call", "answer"]));
  const result = await page.evaluate((text) => window.callWithApp("order", { input: { text } }), MARKUP);
  const id = result.structuredContent.executionId;
  const app = page.frameLocator("iframe");
  await app.getByRole("heading", { name: MARKUP }).waitFor();
  await app.getByText("12345678901234567890").waitFor();
  assert.equal(await app.getByText(MARKUP).count(), 6);
  assert.equal(await app.locator("img, a, i, strong, code").count(), 0);
  await page.waitForFunction(() => document.querySelector("iframe").offsetHeight > 500);
  await screenshot(page, "mcp-app");

  await app.getByLabel("Note").fill("fragile");
  await app.getByLabel("Urgent").check();
  await app.getByLabel("Carrier").selectOption("post");
  // The app notices a change that it did not cause.
  await call(`executions/${id}/requests`, { name: "note", payload: "by phone" });
  await app.getByText("note 1").waitFor();
  await app.getByRole("button", { name: "Add note" }).click();
  await app.getByText("note 2").waitFor();
  await page.waitForFunction((id) => window.modelContext?.includes(id), id);

  await app.getByRole("button", { name: "Approve" }).click();
  await app.getByText("second review").waitFor();
  await app.getByRole("button", { name: "Approve" }).click();
  await app.getByText("shipped").waitFor();
  assert.deepEqual((await call(`executions/${id}`)).output, {
    first: { approved: true },
    notes: ["by phone", { note: "fragile", boxes: 1, urgent: true, carrier: "post" }],
  });

  await page.evaluate(() => window.bridge.setHostContext({ theme: "dark" }));
  await app.locator("html[style*=dark]").waitFor();
  await screenshot(page, "mcp-app-dark");
  await app.getByLabel("View").selectOption("brief");
  await app.getByText("Phase").waitFor();
  assert.deepEqual(await page.evaluate(() => window.bridge.teardownResource({})), {});
});

test("the app says why a call was refused", async (t) => {
  const page = await openHost(t, operator);
  await page.evaluate(() => window.callWithApp("order", { "<b>x</b>": 1 }));
  await page.frameLocator("iframe").getByText("and not `<b>x</b>`").waitFor();
});

test("only a flow that has a view points to the app, and only for a token that may watch", async (t) => {
  const page = await openHost(t, operator);
  const tools = await listTools(page);
  assert.equal(getToolUiResourceUri(tools.plain), undefined);
  const appOnly = Object.values(tools).filter(isToolVisibilityAppOnly);
  assert.deepEqual(
    appOnly.map((tool) => tool.name),
    ["loom.app.show", "loom.app.act"],
  );
  const { resources } = await page.evaluate(() => window.client.listResources());
  assert.deepEqual(
    resources.map(({ uri, mimeType }) => ({ uri, mimeType })),
    [{ uri: getToolUiResourceUri(tools.order), mimeType: RESOURCE_MIME_TYPE }],
  );

  await page.evaluate((token) => window.connect(token), await createToken("starter", ["start"]));
  const startersTools = await listTools(page);
  assert.deepEqual(Object.keys(startersTools), ["order", "plain", "loom.result"]);
  assert.equal(getToolUiResourceUri(startersTools.order), undefined);
});

test("a model that can call the app's tools cannot press a button, or see a flow that is not offered", async (t) => {
  const page = await openHost(t, operator);
  const started = await callTool(page, "order", { input: { text: "lamp" } });
  const execution = started.structuredContent.executionId;
  const { _meta: meta, ...shown } = await callTool(page, "loom.app.show", { execution });
  const { sequence, digest, root } = meta["loom/view"].frame;
  const component = root.children.at(-1).id;
  const press = { name: "order", execution, component, sequence, actionId: "a-1" };

  const guess = await callTool(page, "loom.app.act", { ...press, digest: "0".repeat(digest.length) });
  assert.equal(guess.structuredContent.error.code, "conflict");
  const omitted = await callTool(page, "loom.app.act", press);
  assert.equal(omitted.structuredContent.error.code, "invalid");
  const result = await callTool(page, "loom.result", { executionId: execution });
  assert(!JSON.stringify([started, shown, guess, omitted, result]).includes(digest));
  assert.equal((await call(`executions/${execution}/surfaces/ui`)).state.phase, "review");

  await startUntilParked("payroll", "p-1");
  const payroll = await call("views/order?execution=p-1");
  const pressOnPayroll = { ...press, execution: "p-1", sequence: payroll.sequence, digest: payroll.digest };
  for (const refused of [
    await callTool(page, "loom.app.show", { execution: "p-1" }),
    await callTool(page, "loom.app.act", pressOnPayroll),
  ]) {
    assert.equal(refused.structuredContent.error.code, "not-found");
    assert.equal(refused._meta?.["loom/view"], undefined);
  }
  assert.equal((await call("executions/p-1")).status, "suspended");

  // With the digest, the same call works. So the digest was all that the model lacked.
  const pressed = await callTool(page, "loom.app.act", { ...press, digest });
  assert.deepEqual(pressed.structuredContent, { status: "accepted" });
});
