// Tests of signing in, the list, the execution page and the reports. Run them with:
// LOOM=target/debug/loom node --test tests/browser/inspector.test.js
// With SCREENSHOT=docs/inspector.png, the first test also writes the README's picture.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import { after, before } from "node:test";
import { Project } from "./harness.js";
import {
  DIGITS,
  browserTest,
  MARKUP,
  openInspector,
  press,
  waitForStatus,
  region,
  assertMarkupIsText,
} from "./tabs.js";

let host;
/** A second project, which holds the execution with 100,000 steps. */
let large;
let largeRun;

const visit = (page, id, server = host) => openInspector(page, server, id);

before(async () => {
  host = new Project();
  await host.loom("deploy");
  // The large execution runs in the background during the other tests.
  large = new Project(host);
  largeRun = large.loom("run", "long", "--id", "long", "--input", "100000");

  // No command makes a log diverge, so the test edits the store.
  await host.loom("run", "ask", "--id", "drifted", "--input", '{"view":"recorded"}');
  const edit =
    "UPDATE events SET payload = replace(payload, 'recorded', 'altered') WHERE type = 'EXECUTION_STARTED'";
  host.sql(edit);
  await host.serve();
});

after(async () => {
  await Promise.allSettled([largeRun]);
  await Promise.all([large?.remove(), host?.remove()]);
});

browserTest("a gate is approved by keyboard, and the page shows the flow finishing", async (page) => {
  await host.start("order", "order-1042", { customer: "Ada Lovelace", total: "€1,840.00" });
  await visit(page);
  assert(!page.url().includes(host.token));
  await page.getByRole("link", { name: "order-1042", exact: true }).press("Enter");
  const gate = region(page, "Gate approval");
  assert.match(await gate.innerText(), /over the limit for a first order/);
  await gate.getByLabel("Yes").press("Space");
  await page.keyboard.press("Tab");
  await page.keyboard.type("Known customer");
  await page.locator(".frame", { hasText: "3 attempts" }).waitFor();
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT, fullPage: true });

  const { viewDigest } = (await host.state("order-1042")).waiting[0];
  const [request] = await Promise.all([page.waitForRequest(/\/resume$/), page.keyboard.press("Enter")]);
  assert.equal(request.postDataJSON().viewDigest, viewDigest);
  await waitForStatus(page, "completed");
  assert.match(await region(page, "Output").innerText(), /"approved": true,\s+"note": "Known customer"/);
  assert.equal(await gate.count(), 0);

  await page.locator("summary", { hasText: "screening" }).click();
  await page.getByRole("link", { name: "order-1042/screening" }).click();
  await page.getByRole("heading", { name: "order-1042/screening" }).waitFor();
  await page.getByRole("link", { name: "order-1042", exact: true }).waitFor();
});

browserTest("the state is shown at any sequence, with what the event changed", async (page) => {
  await host.startUntilSuspended("ask", "past", {});
  await host.call("executions/past/resume", { gate: "question", payload: "yes", wait: "60s" });
  await visit(page, "past");
  await waitForStatus(page, "completed");
  await press(page, "Events");
  await page.getByRole("button", { name: /EXECUTION_SUSPENDED/ }).click();
  const change = await region(page, "Event 2")
    .locator(".change", { hasText: /^status/ })
    .innerText();
  assert.match(change, /"running"\s+"suspended"/);
  assert.equal(await region(page, "Output").count(), 0);
  assert.equal(await region(page, "Gate question").locator("form").count(), 0);

  await page.keyboard.press("]");
  await region(page, "Event 3").waitFor();
  await page.reload();
  assert.match(await region(page, "Event 3").innerText(), /frames\.0\.output\s+"yes"/);
  await press(page, "Latest");
  assert.match(await region(page, "Output").innerText(), /"yes"/);
});

browserTest("markup in a payload, an id or an error stays text", async (page) => {
  const id = `${MARKUP.replaceAll("/", "")} ?@%2F&`;
  await host.start("hostile", id, MARKUP);
  await visit(page);
  await assertMarkupIsText(page, page.locator("tbody"));
  await page.getByRole("link", { name: id }).click();
  await page.locator("summary", { hasText: /^step/ }).click();
  const gate = region(page, /^Gate/);
  await assertMarkupIsText(
    page,
    gate,
    region(page, "Input"),
    region(page, "Surface"),
    page.locator(".detail"),
  );
  assert.equal(await page.locator("h1").innerText(), id);

  await gate.getByRole("combobox").selectOption({ label: MARKUP });
  await press(gate, "Send answer");
  assert.equal(await region(page, "It failed").locator(".message").innerText(), MARKUP);
  await press(page, "Events");
  await page.getByRole("button", { name: /EXECUTION_FAILED/ }).click();
  await assertMarkupIsText(page, page.locator(".events"), page.locator(".change", { hasText: /^error/ }));
  await page.getByRole("link", { name: "Executions" }).click();
  await assertMarkupIsText(page, region(page, "Needs attention"));
  await page.getByRole("link", { name: "1 × hostile" }).click();
  await page.locator("tbody tr:only-child", { hasText: "hostile" }).waitFor();
  await page.getByRole("link", { name: "Stats" }).click();
  await assertMarkupIsText(page, region(page, "hostile"));
});

browserTest("a cross-site form post does nothing", async (page) => {
  await host.startUntilSuspended("ask", "target", {});
  await visit(page, "target");
  await region(page, "Gate question").waitFor();
  // Encoded as text/plain, this field's name and value form a valid JSON answer.
  const form = `<form method=post enctype=text/plain action="${host.url}/v1/executions/target/resume">
    <input name='{"gate":"question","payload":"' value='"}'><button>Win a prize</button></form>`;
  const site = createServer((_, response) => response.setHeader("content-type", "text/html").end(form));
  await once(site.listen(0, "127.0.0.1").unref(), "listening");
  await page.goto(`http://localhost:${site.address().port}/`);
  const [response] = await Promise.all([page.waitForResponse(/\/resume$/), press(page, "Win a prize")]);
  site.close();
  assert.equal(response.status(), 401);
  assert.equal((await host.state("target")).status, "suspended");
  // The same body succeeds with a token, so the token was all that the form lacked.
  await host.call("executions/target/resume", response.request().postData());
});

browserTest("every digit is shown and sent, and a huge value is truncated", async (page) => {
  const schema = '{"type":"integer"}';
  const input = `{"answerSchema":${schema},"view":{"2":1.50,"1":"\\\\","n":${DIGITS},"x":"${"x".repeat(1e6)}"}}`;
  await host.call("executions", `{"flow":"ask","id":"digits","input":${input}}`);
  await visit(page, "digits");
  const gate = region(page, "Gate question");
  assert.match(await gate.innerText(), new RegExp(DIGITS));
  assert((await page.locator("main").innerText()).length < 20_000);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    press(region(page, "Input"), "Download"),
  ]);
  assert.equal(fs.readFileSync(await download.path(), "utf8"), input);

  await gate.getByRole("textbox").fill(`${DIGITS}1`);
  await press(gate, "Send answer");
  assert.match(await region(page, "Output").innerText(), new RegExp(`${DIGITS}1`));
});

browserTest("progress is live, and a refresh leaves a form alone", async (page) => {
  await host.start("draft", "draft");
  await visit(page, "draft");
  await page.locator(".progress", { hasText: "<b>word</b> <b>word</b>" }).waitFor();
  const answer = page.getByLabel("Answer, as JSON");
  await answer.pressSequentially('"half');
  fs.writeFileSync(host.path("signals/done"), "");
  await waitForStatus(page, "suspended");
  await page.keyboard.type(" typed");
  assert.equal(await answer.inputValue(), '"half typed');

  await press(page, "Send answer");
  await page.getByRole("alert").getByText("That is not JSON").waitFor();
  await answer.fill('"whole"');
  await press(page, "Send answer");
  assert.match(await region(page, "Output").innerText(), /"written",\s+"whole"/);
});

browserTest("a step in doubt is failed, retried and resolved", async (page) => {
  await Promise.all([host.start("payout", "it's late"), host.start("payout", "lost")]);
  await visit(page, "it's late");
  const doubt = region(page, "is in doubt");
  const dialog = page.getByRole("dialog");
  assert.match(await doubt.innerText(), /loom resolve 'it'\\''s late' transfer --view-digest \w+ --retry/);
  await press(doubt, "Run it again");
  await press(dialog, "Run it again");
  await page.locator(".frame", { hasText: /2 attempts.*in doubt/ }).waitFor();
  await press(doubt, "Mark succeeded");
  await dialog.getByRole("textbox").fill(DIGITS);
  await press(dialog, "Mark succeeded");
  assert.match(await region(page, "Output").innerText(), new RegExp(DIGITS));

  await visit(page, "lost");
  await press(doubt, "Mark failed");
  await dialog.getByRole("textbox").fill("the bank has no record");
  await press(dialog, "Mark failed");
  assert.match(await region(page, "It failed").innerText(), /the bank has no record/);
  await press(page, "Events");
  await press(page, "Retry");
  await page.getByRole("button", { name: /EXECUTION_RETRIED/ }).waitFor();
});

browserTest("a divergence shows both sides, and a cancellation asks first", async (page) => {
  await host.call("executions/drifted/resume", { gate: "question" });
  await visit(page, "drifted");
  await waitForStatus(page, "diverged");
  const notice = region(page, "It has diverged");
  assert.match(
    await notice.innerText(),
    /Expected[^]*recorded[^]*Actual[^]*altered[^]*loom retry drifted --module/,
  );
  await press(page, "Cancel…");
  await press(page, "Go back");
  assert.equal((await host.state("drifted")).cancelReason, undefined);
  await press(page, "Cancel…");
  await page.getByLabel("Stop it at once").check();
  await press(page, "Cancel execution");
  await waitForStatus(page, "cancelled");
});

browserTest("a bare id follows its chain, and the list filters", async (page) => {
  await host.start("tab", "tab", 1);
  await visit(page, "tab");
  await page.getByLabel("Message, as JSON").fill("2");
  await press(page, "Send message");
  await page.getByRole("heading", { name: "tab~1" }).waitFor();
  await page.getByRole("link", { name: "tab~0" }).click();
  await waitForStatus(page, "continued");

  await page.getByRole("link", { name: "tab", exact: true }).click();
  await page.getByRole("link", { name: "tab~1" }).waitFor();
  const ids = () => page.locator("tbody a").allInnerTexts();
  await page.locator("tbody tr").nth(1).waitFor();
  assert.deepEqual(await ids(), ["tab~1", "tab"]);
  await page.getByLabel("Status").selectOption("continued");
  await page.getByRole("link", { name: "tab~1" }).waitFor({ state: "detached" });
  assert.deepEqual(await ids(), ["tab"]);
});

browserTest("tools show their grants and denials, and a pause is lifted", async (page) => {
  await host.call("executions?wait=60s", { flow: "long", input: 3 });
  await host.call("pauses", { paused: true, tool: "transfer" });
  await visit(page);
  await page.getByRole("link", { name: "Tools" }).click();
  assert.match(
    await region(page, "Grants").innerText(),
    /charge\s+has effects\s+egress \S*payments\.example/,
  );
  await region(page, "Denials").getByRole("table").waitFor();
  assert.match(await region(page, "Denials").innerText(), /unlisted\s.*\s2\s/);
  await press(page, "Unpause");
  await region(page, "Paused").waitFor({ state: "detached" });
});

browserTest("signing in needs a valid token, and a reader is offered no actions", async (page) => {
  const { token } = JSON.parse(await host.call("tokens", { name: "reader", grant: { actions: ["read"] } }));
  await host.start("ask", "read-only", {});
  await page.goto(`${host.url}/#/executions/read-only`);
  await page.getByLabel("Token").fill("wrong");
  await press(page, "Sign in");
  await page.getByText("the token is not valid").waitFor();
  await page.getByLabel("Token").fill(token);
  await press(page, "Sign in");
  await region(page, "Gate question").waitFor();
  assert.equal(await page.getByRole("button", { name: /Send answer|Cancel/ }).count(), 0);

  await host.call("tokens/reader/revoke", {});
  await page.reload();
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
});

browserTest("a 100,000-step execution opens, with one state request at a time", async (page) => {
  await largeRun;
  await large.serve();
  // Each of these requests makes the server fold the log. `most` is the most that were in flight at once.
  let inFlight = 0;
  let most = 0;
  const isFold = (request) => /\/executions\/long[^/]*(\/changes\/\d+)?$/.test(request.url());
  page.on("request", (request) => {
    if (!isFold(request)) return;
    inFlight++;
    most = Math.max(most, inFlight);
  });
  page.on("response", (response) => {
    if (isFold(response.request())) inFlight--;
  });
  await visit(page, "long", large);
  await page.getByText("0–199 of 100,000 frames").waitFor();
  assert.equal(await page.locator(".frame").count(), 200);
  await press(page, "Last");
  await press(page, "Events");
  await press(page, "Last");
  await page.getByRole("button", { name: /EXECUTION_COMPLETED/ }).waitFor();
  await press(page, "Timeline");
  await page.locator(".frame", { hasText: "unlisted#99998" }).waitFor();

  for (const sequence of ["5000", "7"]) {
    await page.getByLabel("Sequence").fill(sequence);
    await page.keyboard.press("Enter");
  }
  await region(page, "Event 7").waitFor();
  assert.equal(most, 1);
});
