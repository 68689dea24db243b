// Tests of views with a real server: in an application's page, on an approval link's page and in the inspector.
// Run them with:
// LOOM=target/debug/loom node --test tests/browser/views.test.js

import assert from "node:assert/strict";
import fs from "node:fs";
import { after, before } from "node:test";
import { Project } from "./harness.js";
import { assertMarkupIsText, browserTest, DIGITS, MARKUP, openInspector, press, region } from "./tabs.js";
import { assertFits, serveApplication } from "./view-fixtures.js";

/** Markup, followed by a word that is wider than a phone. */
const TEXT = `${MARKUP} ${"W".repeat(40)}`;

let host;
let application;
/** The tokens that the application's back end hands out before it mints real ones. */
const staleTokens = ["revoked"];

const readFile = (name) => fs.readFileSync(new URL(name, import.meta.url), "utf8");

/** Returns the example in the given language from the element's manual page. */
function example(language) {
  return readFile("../../docs/web-component.md").split(`\`\`\`${language}\n`)[1].split("```")[0];
}

function mintToken() {
  if (staleTokens.length > 0) return JSON.stringify({ token: staleTokens.pop() });
  return host.call("scoped-tokens", { execution: "order-7", allow: ["watch", "call", "answer"] });
}

before(async () => {
  application = await serveApplication({
    "/index.html": () => example("html").replace("https://loom.example.com", host.url),
    "/shop.js": () => example("js").replace("loom-client/view", "/loom-view.js"),
    "/loom-token": mintToken,
  });
  host = new Project();
  fs.appendFileSync(host.path("loom.toml"), readFile("views.toml"));
  await host.loom("deploy");
  await host.serve("--allow-origin", application.url);
});

after(async () => {
  await host?.remove();
  application?.close();
});

async function outputOf(id) {
  return JSON.parse(await host.call(`executions/${id}/result?wait=2m`)).output;
}

const waitForNotes = (page, count) => page.locator(".metric", { hasText: `Notes${count}` }).waitFor();

browserTest("a page on another origin follows a view with a scoped token, and acts once", async (page) => {
  await host.start("shop", "order-7", { text: TEXT, speaks: true });
  await page.goto(`${application.url}/index.html`);
  const parts = [
    ".text",
    ".badge",
    "dt",
    "bdi",
    "dd small",
    ".progress",
    "td",
    "li",
    ".stream",
    ".provisional",
  ];
  await assertMarkupIsText(
    page,
    ...[...parts, "form", ".row:has(> button)"].map((part) => page.locator(part)),
  );
  assert.equal(await page.getByLabel("<b>Long</b>").inputValue(), TEXT);
  assert.deepEqual(staleTokens, []);
  assert(await page.getByRole("button", { name: "Approve" }).isDisabled());
  fs.writeFileSync(host.path("signals/stop"), "");
  await page.getByRole("button", { name: "Approve" }).click({ trial: true });

  // The server gets the first try, but its reply never reaches the page.
  let tries = 0;
  await page.route("**/actions", async (route) => {
    if (tries++ > 0) return route.continue();
    await route.fetch();
    return route.abort();
  });
  await page.getByLabel("Note").fill("Ring twice");
  await page.getByLabel("Count").fill(DIGITS.slice(0, 15));
  await page.getByLabel("Choice").selectOption("<b>One</b>");
  await page.getByLabel("Gift").check();
  await page.getByLabel("Note").press("Enter");
  await page.getByText("Done.").waitFor();
  await waitForNotes(page, 1);
  assert.equal(tries, 2);
  await assertFits(page, "application-markup");

  await press(page, "Approve");
  const count = Number(DIGITS.slice(0, 15));
  const note = { note: "Ring twice", long: TEXT, choice: "<b>One</b>", count, gift: true };
  await page.getByText("Sent.").waitFor();
  assert.deepEqual(await outputOf("order-7"), { answer: { approved: true }, notes: [note] });
});

browserTest("a link's page shows markup as text, and approves once", async (page) => {
  await host.startUntilSuspended("shop", "linked", { text: TEXT });
  const link = JSON.parse(await host.call("executions/linked/links", { gate: "approval", for: "<b>Bo</b>" }));
  const secondTab = await page.context().newPage();
  await secondTab.goto(link.url);
  await page.goto(link.url);
  await assertMarkupIsText(page, page.locator("loom-view"));
  await page.getByText("This link is for <b>Bo</b>.").waitFor();
  await assertFits(page, "link-markup");

  await page.getByRole("button", { name: "Approve" }).dblclick();
  await page.getByText("You chose “Approve”").waitFor();
  await assertFits(page, "link-answered");
  await press(secondTab, "Reject");
  await secondTab.getByRole("heading", { name: "Your answer was not recorded" }).waitFor();
  await assertFits(secondTab, "link-refused");
  assert.deepEqual((await outputOf("linked")).answer, { approved: true });

  await page.reload();
  await page.getByRole("heading", { name: "This no longer needs an answer" }).waitFor();
  assert(!(await page.content()).includes("1249.00"));
  await assertFits(page, "link-closed");
});

browserTest("the inspector shows an execution's views, and the views across executions", async (page) => {
  await host.startUntilSuspended("shop", "desk", { text: "Standing desk" });
  await openInspector(page, host, "desk");
  const view = region(page, "View: order");
  // These keys are shortcuts outside a field.
  await view.getByLabel("Note").pressSequentially("jk[]");
  await host.call("executions/desk/requests", { name: "note", payload: "first" });
  await waitForNotes(view, 1);
  await assertFits(page, "inspector-execution");
  await view.locator("form").getByRole("button").click();
  await waitForNotes(view, 2);
  await press(view, "Approve");
  await view.getByText("Sent.").waitFor();
  assert.equal((await outputOf("desk")).notes[1].note, "jk[]");

  await page.getByRole("link", { name: "Views" }).click();
  const revenue = region(page, "Across executions");
  await revenue.getByRole("cell", { name: "Standing desk" }).waitFor();
  await host.startUntilSuspended("shop", "lamp", { text: "Lamp" });
  await revenue.getByRole("cell", { name: "Lamp" }).waitFor();
  await region(page, "Projection broken").getByText("<b>no such product</b>").waitFor();
  await assertFits(page, "inspector-views");
  await press(region(page, "Projection sales"), "Rebuild…");
  await press(page.getByRole("dialog"), "Rebuild");
  await page.getByText("Rebuilding sales.").waitFor();
});

browserTest("the inspector keeps a child's progress out of its parent's", async (page) => {
  fs.rmSync(host.path("signals/stop"), { force: true });
  await host.start("family", "family");
  await openInspector(page, host, "family");
  for (const speaker of ["parent", "child"]) {
    await region(page, "View: talk")
      .getByText(new RegExp(`^(${speaker} )+$`))
      .waitFor();
  }
  assert.match(await page.locator(".frame .progress").textContent(), /^(parent )+$/);
  fs.writeFileSync(host.path("signals/stop"), "");
});
