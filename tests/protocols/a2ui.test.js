// A view as A2UI. Each message is checked against the published schema, and then drawn by the official renderer.

import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import fs from "node:fs";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { test } from "node:test";
import { Ajv2020 } from "ajv/dist/2020.js";
import { MARKUP, bundle, call, openPage, request, screenshot, startUntilParked } from "./harness.js";

function publishedSchema(name) {
  const file = new URL(`node_modules/@a2ui/web_core/src/v1_0/schemas/${name}.json`, import.meta.url);
  return JSON.parse(fs.readFileSync(file, "utf8"));
}

const ajv = new Ajv2020({ strict: false, validateFormats: false, code: { optimize: false } });
ajv.addSchema(publishedSchema("common_types"));
// The other schemas refer to whichever catalog is in use as `catalog.json`.
ajv.addSchema({
  ...publishedSchema("catalogs/basic/catalog"),
  $id: "https://a2ui.org/specification/v1_0/catalog.json",
});
const fitsAgentSchema = ajv.compile(publishedSchema("agent_to_renderer"));
const fitsRendererSchema = ajv.compile(publishedSchema("renderer_to_agent"));
const script = await bundle("a2ui-page.js");

/** A page that draws a view's A2UI stream, and posts its actions. */
class Client {
  #sent = new EventEmitter();
  #connection;
  /** The digest of the frame that the page shows. It is undefined while a frame is arriving, because it comes last. */
  #digest;

  static async open(t, view, execution, token) {
    const client = new Client();
    client.route = `views/${view}/a2ui?execution=${execution}`;
    client.token = token;
    t.after(() => client.disconnect());
    client.page = await openPage(t, script);
    await client.page.exposeFunction("sendToAgent", (message) => client.#sent.emit("message", message));
    await client.connect();
    return client;
  }

  /** Opens the stream, as `EventSource` does. `ended` resolves to true at its `end` event. */
  async connect() {
    this.#connection = new AbortController();
    const headers = this.lastEventId ? { "last-event-id": this.lastEventId } : {};
    const response = await request(this.route, { token: this.token, headers });
    assert.equal(response.status, 200);
    const input = Readable.fromWeb(response.body);
    const { signal } = this.#connection;
    this.ended = this.#draw(createInterface({ input, signal })).finally(() => input.destroy());
  }

  async #draw(lines) {
    for await (const line of lines) {
      if (line === "event: end") return true;
      if (line.startsWith("id: ")) this.lastEventId = line.slice("id: ".length);
      if (!line.startsWith("data: ")) continue;
      const message = JSON.parse(line.slice("data: ".length));
      assert(fitsAgentSchema(message), `${line}\n${ajv.errorsText(fitsAgentSchema.errors)}`);
      this.#digest = undefined;
      await this.page.evaluate((message) => window.receive(message), message);
      this.#digest = message.updateDataModel?.value?.digest;
    }
    return false;
  }

  disconnect() {
    this.#connection?.abort();
    return this.ended;
  }

  /** Waits until the page shows `text`. A message that is refused fails the wait at once. */
  async shows(text) {
    const appears = this.page.getByText(text).first().waitFor();
    await Promise.race([appears, this.ended.then(() => appears)]);
  }

  /** Presses a button, and returns the message that the renderer made of it. */
  async press(label) {
    await this.catchUp();
    const sent = once(this.#sent, "message");
    await this.page.getByRole("button", { name: label }).click();
    const [message] = await sent;
    assert(fitsRendererSchema(message), ajv.errorsText(fitsRendererSchema.errors));
    return message;
  }

  async post(body) {
    const response = await request(this.route, { token: this.token, body });
    return { status: response.status, body: await response.json() };
  }

  /** Waits until the page has the whole of a frame whose digest is not `oldDigest`. */
  async catchUp(oldDigest) {
    while (!this.#digest || this.#digest === oldDigest) await this.page.evaluate(() => {});
  }
}

test("a customer fills in a form and approves, with a scoped token", async (t) => {
  await startUntilParked("order", "o-1", { text: MARKUP });
  const { token } = await call("scoped-tokens", { execution: "o-1", allow: ["watch", "call", "answer"] });
  const client = await Client.open(t, "order", "o-1", token);
  const { page } = client;
  await client.shows("12345678901234567890");
  await page.getByRole("heading", { name: MARKUP }).waitFor();
  await screenshot(page, "a2ui");

  assert(await page.getByRole("button", { name: "Add note" }).isDisabled(), "a required field is empty");
  await page.getByLabel("Note").fill("fragile");
  await page.getByLabel("Urgent").check();
  await page.getByLabel("<i>courier</i>").check();

  const approval = await client.press("Approve");
  const accepted = { status: 200, body: { status: "accepted" } };
  assert.deepEqual(await client.post(approval), accepted);
  await client.shows("second review");
  await client.catchUp(approval.action.context.digest);
  assert.equal(await page.getByText("New order").count(), 0);

  // The gate is open again. Neither a resend nor a late press of the old button may answer it.
  assert.deepEqual(await client.post(approval), accepted);
  const late = { ...approval, action: { ...approval.action, timestamp: "2030-01-01T00:00:00Z" } };
  assert.equal((await client.post(late)).status, 409);

  // The view has changed since the form was filled in, and the form has kept its values.
  const note = await client.press("Add note");
  assert.equal((await client.post(note)).body.status, "completed");
  await client.shows("note 1");

  assert.deepEqual(await client.post(await client.press("Approve")), accepted);
  assert(await client.ended);
  await client.shows("shipped");
  assert(await page.getByRole("button", { name: "Approve" }).isDisabled());
  assert.deepEqual((await call("executions/o-1")).output, {
    first: { approved: true },
    notes: [{ note: "fragile", boxes: 1, urgent: true, carrier: "<i>courier</i>" }],
  });
});

test("Markdown and HTML in a value stay text", async (t) => {
  const blocks = [
    "# a",
    "a #",
    "> a",
    "- a",
    "+ a",
    "* a",
    "1. a",
    "1) a",
    "-",
    "---",
    "___",
    "    a",
    "\ta",
  ];
  const multiline = ["a\n===", "a\n-", "a\r# b", "a\n\n    b", "a\\\nb", "```\na", "~~~\na", "a|b\n:-|:-"];
  const emphasis = ["_a_", "a_b_ __c__", "é_a_é", "~~a~~", "\\*"];
  const references = ["![a](/x)", "[a]: /x", "<a@b.example>", "<!-- a -->", "&#35; &lt;"];
  const lines = [MARKUP, ...blocks, ...multiline, ...emphasis, ...references];
  await startUntilParked("order", "o-2", { text: MARKUP, lines });
  const { page } = await Client.open(t, "order", "o-2");
  await page.getByRole("button", { name: "Approve" }).waitFor();
  await page.locator("p", { hasText: "&#35; &lt;" }).waitFor();

  const words = (text) => text.split(/\s+/).filter(Boolean).join(" ");
  const texts = (await page.locator(".a2ui-text").allTextContents()).map(words);
  for (const line of lines)
    assert(texts.includes(words(line)), `${JSON.stringify(line)} in ${texts.join("\n")}`);
  assert.equal(texts.filter((text) => text.endsWith(MARKUP)).length, 6);
  const markup = "a, b, i, s, em, img, code, pre, hr, li, blockquote, table, script, h1";
  const elements = page.locator(`.a2ui-text:not(.a2ui-text-caption) :is(${markup})`);
  assert.deepEqual(await elements.evaluateAll((all) => all.map((it) => it.outerHTML)), []);
  assert.deepEqual(await page.locator("h2").allTextContents(), [MARKUP]);
});

test("a stream shows a tool's progress as text, until the flow publishes the result", async (t) => {
  await call("executions", { flow: "draft", id: "d-1" });
  const client = await Client.open(t, "draft", "d-1");
  await client.page.locator("p", { hasText: "<b>word</b> **and**" }).nth(2).waitFor();
  fs.writeFileSync("signals/stop", "");
  assert(await client.ended);
  await client.shows("written");
  assert.equal(await client.page.getByText("word").count(), 0);
});

test("a reconnect replaces the surface, and a token that may only watch cannot act", async (t) => {
  await startUntilParked("order", "o-3", { text: "lamp" });
  const { token } = await call("scoped-tokens", { execution: "o-3", allow: ["watch"] });
  const client = await Client.open(t, "order", "o-3", token);
  await client.shows("Approve");
  await client.disconnect();
  await call("executions/o-3/requests", { name: "note", payload: null });
  await client.connect();
  await client.shows("note 1");
  assert.equal(await client.page.locator("main").count(), 1);
  assert(await client.page.getByRole("button", { name: "Approve" }).isDisabled());

  const operator = await Client.open(t, "order", "o-3");
  const approval = await operator.press("Approve");
  assert.equal((await client.post(approval)).status, 403);

  const refusals = [
    [{ ...approval, version: "v0.9" }, /A2UI 1\.0/],
    [{ version: "1.0", error: { code: "X", message: "x", surfaceId: "s" } }, /`action`/],
    [{ ...approval, action: { ...approval.action, context: {} } }, /missing field/],
  ];
  for (const [message, cause] of refusals) {
    const { status, body } = await operator.post(message);
    assert.equal(status, 400);
    assert.match(body.error.message, cause);
  }
  assert.equal((await call("executions/o-3/surfaces/ui")).state.phase, "review");
});
