// Tests of `<loom-view>` when a page drives it by hand. They stop the page's clock, and move it themselves. Run them with:
// LOOM=target/debug/loom node --test tests/browser/view-element.test.js

import assert from "node:assert/strict";
import { after, before } from "node:test";
import { browserTest } from "./tabs.js";
import { serveApplication } from "./view-fixtures.js";

/** Longer than the element ignores clicks after a change, and than all its retries take. */
const A_WHILE_MS = 4500;

let application;
before(async () => {
  const page = `<script type="module" src="/loom-view.js"></script><loom-view></loom-view>`;
  application = await serveApplication({ "/index.html": () => page });
});
after(() => application.close());

const button = (id, enabled = true) => ({ id, type: "button", label: id, tone: "neutral", enabled });
const text = (id) => ({ id, type: "text", text: id, style: "body" });
const field = (name, kind, more) => ({ name, label: name, kind, required: false, ...more });
const form = (id, fields, enabled = true) => ({ id, type: "form", fields, submit: "Send", enabled });

/**
 * Opens the page, and returns functions that drive its element. The element's actions get the `replies` in order,
 * and are accepted after those. A reply with `throws` is thrown.
 */
async function openView(page) {
  await page.clock.install({ time: 0 });
  await page.goto(`${application.url}/index.html`);
  await page.clock.pauseAt(3_600_000);
  const view = page.locator("loom-view");
  await view.evaluate((element) => {
    Object.assign(window, { actions: [], replies: [] });
    element.onAct = async (action) => {
      window.actions.push(action);
      const reply = window.replies.shift() ?? { status: "accepted" };
      if (reply.throws) throw Object.assign(new Error(), reply.throws);
      return reply;
    };
  });
  return {
    show(digest, children, more) {
      const root = { id: "root", type: "column", children };
      const frame = { name: "v", executionId: "e", sequence: 7, digest, ended: false, root, ...more };
      return view.evaluate((element, value) => void (element.frame = value), frame);
    },
    progress: (delta) => view.evaluate((element, value) => element.addProgress(value), delta),
    reply: (...replies) => page.evaluate((values) => window.replies.push(...values), replies),
    takeActions: () => page.evaluate(() => window.actions.splice(0)),
    wait: () => page.clock.runFor(A_WHILE_MS),
    /** Moves the pointer over a button. Unlike a locator's click, this does not wait until the button is ready. */
    async pointAt(name) {
      const box = await page.getByRole("button", { name, exact: true }).boundingBox();
      await page.mouse.move(box.x + 5, box.y + box.height / 2);
    },
    async click() {
      await page.mouse.down();
      await page.mouse.up();
    },
  };
}

browserTest("a new frame keeps what the user is typing, and the focus", async (page) => {
  const view = await openView(page);
  const fields = (value) => [field("note", "text", { value }), field("city", "text", { value })];
  await view.show("1", [form("1", fields("a"))]);
  await page.getByLabel("note").fill("wrd");
  await page.keyboard.press("ArrowLeft");
  await page.keyboard.press("ArrowLeft");

  // The form gets another id and other defaults, moves into a row, and is disabled for a moment.
  const moved = (enabled) => [
    text("new"),
    { id: "r", type: "row", children: [form("2", fields("b"), enabled)] },
  ];
  await view.show("2", moved(false));
  await page.keyboard.type("o");
  await view.show("3", [text("no form")]);
  await view.show("4", moved(true));
  await view.wait();
  await page.getByLabel("note").press("Enter");
  const [action] = await view.takeActions();
  assert.deepEqual(action.values, { note: "word", city: "b" });
  assert.deepEqual([action.component, action.digest, action.sequence], ["2", "4", 7]);
  assert.equal(await page.getByLabel("note").inputValue(), "b");

  await page.getByLabel("note").fill("private");
  await view.show("5", moved(true), { executionId: "other" });
  assert.equal(await page.getByLabel("note").inputValue(), "b");
});

browserTest("a control takes no click that was aimed at something else", async (page) => {
  const view = await openView(page);
  const buttons = [button("Approve"), button("Reject"), button("Closed", false)];
  const timeline = (count) => {
    const items = Array.from({ length: count }, () => ({ text: "item", tone: "info" }));
    return { id: "t", type: "timeline", items, omitted: 0 };
  };
  async function assertRefused() {
    assert.deepEqual(await view.takeActions(), []);
    await view.wait();
    assert.match(await page.getByRole("alert").textContent(), /changed just before you acted/);
    await page.getByRole("button", { name: "Dismiss" }).click();
    await view.wait();
  }

  // The meaning changes just before the click.
  await view.show("1", [timeline(0), ...buttons]);
  await view.wait();
  await view.pointAt("Approve");
  await view.show("2", [timeline(0), ...buttons]);
  await view.click();
  await assertRefused();

  // The meaning changes while the button is held down.
  await view.pointAt("Approve");
  await page.mouse.down();
  await view.show("3", [timeline(0), ...buttons]);
  await view.wait();
  await page.mouse.up();
  await assertRefused();

  // A timeline, which the digest does not cover, pushes another button under the pointer.
  await view.pointAt("Reject");
  await view.show("3", [timeline(2), ...buttons]);
  await view.click();
  await assertRefused();

  await view.pointAt("Closed");
  await view.click();
  assert.deepEqual(await view.takeActions(), []);

  await page.getByRole("button", { name: "Approve" }).dblclick();
  assert.equal((await view.takeActions()).length, 1);

  // A held key acts once.
  await view.wait();
  await page.keyboard.down("Enter");
  await view.wait();
  await page.keyboard.down("Enter");
  assert.equal((await view.takeActions()).length, 1);
});

browserTest(
  "an action keeps its id until it is answered, and a refusal stays on the screen",
  async (page) => {
    const view = await openView(page);
    const components = [form("f", [field("note", "text")])];
    const lost = { throws: { message: "lost" } };
    async function send() {
      await view.wait();
      await page.getByRole("button", { name: "Send", exact: true }).click();
      await view.wait();
    }
    await view.show("1", components);
    await page.getByLabel("note").fill("kept");

    await view.reply(lost, lost, { throws: { code: "unavailable" } }, lost, { status: "running" });
    await send();
    await page.getByRole("button", { name: "Send again" }).click();
    await page.getByText("still being handled").waitFor();
    await view.reply({ throws: { code: "conflict", message: "the view has changed" } });
    await send();
    const ids = (await view.takeActions()).map((action) => action.actionId);
    assert.deepEqual(ids, Array(6).fill(ids[0]));

    await view.show("2", components);
    await view.wait();
    assert.match(await page.getByRole("alert").textContent(), /^An earlier try may still take effect/);
    await view.reply({ throws: { code: "conflict", message: "the view has changed" } });
    await send();
    assert.equal(await page.getByRole("alert").textContent(), "Nothing was done: the view has changed");
    await view.reply({ status: "failed", error: { code: "no", message: "out of stock" } });
    await send();
    assert.equal(await page.getByRole("alert").textContent(), "This failed: out of stock");
    assert.notEqual((await view.takeActions())[0].actionId, ids[0]);
    assert.equal(await page.getByLabel("note").inputValue(), "kept");
  },
);

browserTest("a refusal is scrolled into sight, and covers no control", async (page) => {
  const view = await openView(page);
  const buttons = Array.from({ length: 40 }, (_, index) => ({
    id: `b${index}`,
    type: "button",
    label: `Button ${index}`,
    tone: "neutral",
    enabled: true,
  }));
  await view.show("1", buttons);
  await view.wait();
  await view.reply({ throws: { code: "invalid", message: "no" } });
  await page.getByRole("button", { name: "Button 0" }).click();
  await page.getByRole("alert").waitFor();
  const notice = await page.getByRole("alert").boundingBox();
  const last = await page.getByRole("button", { name: "Button 39" }).boundingBox();
  assert(notice.y >= last.y + last.height);
  assert(notice.y + notice.height <= page.viewportSize().height);
});

browserTest("a stream shows the newest attempt of its step, and keeps a child's text apart", async (page) => {
  const view = await openView(page);
  const stream = (committed) => [{ id: "s", type: "stream", text: committed, step: "model" }];
  const say = (delta, more) =>
    view.progress({ executionId: "e", step: "model#0", attempt: 1, delta, ...more });
  const paragraphs = () => page.locator(".stream p").allTextContents();
  await view.show("1", stream("Hello."));
  await say("lost");
  await say("Let ", { attempt: 2 });
  await say("tool", { step: "search#0" });
  await say("child", { executionId: "e/helper#0" });
  await view.show("2", stream("Hello."));
  await say("me see", { attempt: 2 });
  assert.deepEqual(await paragraphs(), ["Hello.", "Let me see", "child"]);
  await view.show("2", stream("Let me see."));
  assert.deepEqual(await paragraphs(), ["Let me see."]);
});
