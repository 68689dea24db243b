// Tests of compaction, forks, holds, exports, branches, retention and migration. Run them with:
// LOOM=target/debug/loom node --test tests/browser/lifecycle.test.js
// With SCREENSHOTS=FOLDER the tests also write pictures of the pages there, in both themes.

import assert from "node:assert/strict";
import fs from "node:fs";
import { after, before } from "node:test";
import { TIMEOUT_MS, Project } from "./harness.js";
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

/** A hostile id or branch name. Neither may contain a slash. */
const NAME = `${MARKUP.replaceAll("/", "")} ?%2F&`;

let host;

before(async () => {
  host = new Project();
  await host.loom("deploy");
  await host.serve();
});

after(() => host?.remove());

const visit = (page, id) => openInspector(page, host, id);
const dialog = (page) => page.getByRole("dialog");
const link = (within, name) => within.getByRole("link", { name, exact: true });
const waitForHeading = (page, name) => page.getByRole("heading", { name, exact: true }).waitFor();
const waitForAlert = (within, text) => within.getByRole("alert").getByText(text).first().waitFor();
const read = async (route) => JSON.parse(await host.call(route));
/** An SQL condition that selects one execution's rows. */
const rowsOf = (id) => `execution = (SELECT key FROM executions WHERE id = '${id}')`;

async function goToEvent(page, sequence) {
  await page.getByLabel("Sequence").fill(String(sequence));
  await page.keyboard.press("Enter");
}

/** Opens a dialog, fills its fields by label, and submits it. */
async function submitDialog(page, opener, submit, fields = {}, within = page) {
  await press(within, opener);
  for (const [label, value] of Object.entries(fields)) await dialog(page).getByLabel(label).fill(value);
  await press(dialog(page), submit);
}

/** Runs the flow `ask` to its end. The execution suspends at event 2, and then gets `answer`. */
async function runAsk(id, answer = '"yes"') {
  await host.startUntilSuspended("ask", id, {});
  await host.call(`executions/${id}/resume`, `{"gate":"question","payload":${answer},"wait":"120s"}`);
  await host.call(`executions/${id}/result?wait=120s`);
}

async function saveScreenshots(page, name) {
  if (!process.env.SCREENSHOTS) return;
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${colorScheme}.png` });
  }
}

browserTest("a compacted log shows every event, and the state at any of them", async (page) => {
  await host.startUntilSuspended("ask", "packed", {});
  await visit(page, "packed");
  await press(page, "Events");
  await submitDialog(page, "Compact…", "Compact");
  await page.getByText("Compacted: events 1 to 2").waitFor();
  await press(page, "Send answer");
  await waitForStatus(page, "completed");
  await page.getByRole("button", { name: /EXECUTION_COMPLETED/ }).waitFor();
  await page.reload();
  await page.getByRole("button", { name: /EXECUTION_SUSPENDED/ }).click();
  assert.match(await region(page, "Event 2").innerText(), /"running"\s+"suspended"/);
  assert.equal(await page.locator(".event").count(), (await host.state("packed")).sequence + 1);
  assert.match(await page.locator(".facts").first().innerText(), /Compacted\s+through event 2/);
  await saveScreenshots(page, "compacted");

  // The page reads the latest state again, even while it shows a past state.
  await submitDialog(page, "Compact…", "Compact");
  await page.getByText(`Compacted: events 1 to ${(await host.state("packed")).sequence}`).waitFor();
  await goToEvent(page, 1);
  await region(page, "Event 1").waitFor();
});

browserTest("a page of events is complete across the segments of an archive", async (page) => {
  await host.call("executions?wait=120s", { flow: "long", id: "parts", input: 4200 });
  await host.call("executions/parts/compact", {});
  await visit(page, "parts");
  await press(page, "Events");
  // The first segment ends at event 4,096.
  await goToEvent(page, 4097);
  await page.getByRole("button", { name: /^4099 / }).waitFor();
  assert.equal(await page.locator(".event").count(), 100);
  await region(page, "Event 4097").waitFor();
});

for (const [table, damage, edit] of [
  ["archive", "missing", "DELETE FROM archive"],
  ["archive", "corrupt", "UPDATE archive SET bytes = zeroblob(64)"],
  ["checkpoint", "missing", "DELETE FROM checkpoints"],
  ["checkpoint", "corrupt", "UPDATE checkpoints SET bytes = zeroblob(64)"],
]) {
  browserTest(`a ${damage} ${table} shows the error, and no state`, async (page) => {
    const id = `${table}-${damage}`;
    await runAsk(id);
    await host.call(`executions/${id}/compact`, {});
    await visit(page, id);
    await region(page, "Output").waitFor();
    host.sql(`${edit} WHERE ${rowsOf(id)}`);
    const error = new RegExp(`the ${table} of ${id}`);
    await goToEvent(page, table === "archive" ? 2 : 99);
    await waitForAlert(page, error);
    assert.equal(await page.locator(":is(.frame, aside):visible").count(), 0);
    if (table === "archive") {
      await press(page, "Events");
      await waitForAlert(region(page, "Log"), error);
      assert.equal(await page.locator(".event").count(), 0);
      await saveScreenshots(page, "damaged");
    }
    await page.reload();
    await waitForAlert(page, error);
    assert.equal(await page.locator(".columns:visible").count(), table === "archive" ? 1 : 0);
    if (table === "archive") await page.getByText("Its past cannot be read").waitFor();
  });
}

browserTest("an erased execution shows its structure and no values", async (page) => {
  await host.call("executions?wait=120s", { flow: "long", id: "forgotten", subject: "s", input: 3 });
  await visit(page, "forgotten");
  await page.getByText("sealed", { exact: true }).waitFor();
  await host.call("subjects/erase", { subject: "s" });
  await page.reload();
  await page.getByText("Its subject's key is destroyed.").waitFor();
  assert.match(await region(page, "Input").innerText(), /\[erased\]/);
  assert.equal(await page.locator(".frame").count(), 3);
});

browserTest("a fork is made at the selected event, and compared with its origin", async (page) => {
  await runAsk("origin", DIGITS);
  await visit(page, "origin");
  await submitDialog(page, "Fork…", "Fork and run");
  await waitForAlert(dialog(page), /cannot be forked.*nearest fork point/);
  assert.match(await dialog(page).innerText(), /steps have real effects/);
  await saveScreenshots(page, "fork");
  await press(page, "Go back");
  await goToEvent(page, 2);
  await submitDialog(page, "Fork…", "Fork and run", { "Id of the fork": NAME, "New branch": `b ${NAME}` });
  await waitForHeading(page, NAME);
  assert.match(await region(page, "Lineage").innerText(), /origin through event 2/);
  await page.getByLabel("Answer, as JSON").fill(JSON.stringify(MARKUP));
  await press(page, "Send answer");
  await waitForStatus(page, "completed");

  await link(page, "Compare with origin").click();
  const output = region(page, "Differences").getByRole("row", { name: /^output/ });
  assert.match(await output.innerText(), new RegExp(DIGITS));
  await assertMarkupIsText(page, output, page.locator("thead"));
  await link(page, "event 2").waitFor();
  await saveScreenshots(page, "compare");
  await page.getByLabel("Second execution").fill("nobody");
  await page.keyboard.press("Enter");
  await waitForAlert(page, /no execution "nobody"/);
  assert.equal(await region(page, "Differences").count(), 0);
  await page.getByLabel("Second execution").fill("origin");
  await page.keyboard.press("Enter");
  await waitForHeading(page, "No differences");

  await link(page, "origin").first().click();
  await assertMarkupIsText(page, region(page, "Forks"));
  await link(page, "Branches").click();
  await assertMarkupIsText(page, page.locator("td:first-child"));
  const row = page.getByRole("row", { name: `b ${NAME}` });
  await press(row, "Delete…");
  await assertMarkupIsText(page, dialog(page));
  await press(page, "Delete branch");
  await row.waitFor({ state: "detached" });

  await link(page, "Executions").click();
  await page.getByLabel("Forked from").fill("origin");
  await assertMarkupIsText(page, page.locator("tbody tr:only-child", { hasText: "fork of origin at 2" }));

  // `origin` wrote the log of `grandchild` through event 2, but `grandchild` is forked from the first fork.
  await host.call(`executions/${encodeURIComponent(NAME)}/fork`, { at: 2, forkId: "grandchild" });
  await visit(page, "grandchild");
  await link(region(page, "Lineage"), `Compare with ${NAME}`).waitFor();
  await link(region(page, "Lineage"), "origin").click();
  await waitForHeading(page, "origin");
});

browserTest("a hold is placed, listed and lifted, and a deletion asks first", async (page) => {
  await runAsk("evidence");
  await host.call("executions/evidence/fork", { at: 2, forkId: "exhibit" });
  await visit(page, "evidence");
  await submitDialog(page, "Hold…", "Place hold", { Reason: MARKUP });
  await waitForStatus(page, "held");
  await assertMarkupIsText(page, region(page, "Under a legal hold"));
  assert.equal(await page.getByRole("button", { name: /Compact|Delete/ }).count(), 0);
  await region(page, "Forks").waitFor();
  await saveScreenshots(page, "held");

  await link(page, "Executions").click();
  await page.getByLabel("Legal hold").selectOption("held");
  await page.locator("tbody tr:only-child", { hasText: "evidence" }).waitFor();
  await page.reload();
  await page.locator("tbody tr:only-child").getByRole("link").click();
  await submitDialog(page, "Lift hold…", "Lift hold");
  await region(page, "Under a legal hold").waitFor({ state: "detached" });

  await host.call("branches/keeper", { id: "evidence" });
  await submitDialog(page, "Delete…", "Delete for good");
  await waitForAlert(dialog(page), "the branch `keeper` names evidence");
  await host.call("branches/keeper/delete", {});
  await press(page, "Delete for good");
  await waitForHeading(page, "Executions");
  await assert.rejects(host.state("evidence"), /not-found/);
});

browserTest("an export keeps every digit, and its import accepts no answer", async (page) => {
  await host.call(
    "executions?wait=120s&until=parked",
    `{"flow":"ask","id":"abroad","input":{"view":${DIGITS}}}`,
  );
  await visit(page, "abroad");
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Export")]);
  assert.equal(download.suggestedFilename(), "abroad.json");
  const file = await download.path();
  assert(fs.readFileSync(file, "utf8") === (await host.call("executions/abroad/export")));

  await link(page, "Storage").click();
  for (const [content, error] of [
    ["not JSON", "That file is not JSON"],
    ["{}", "missing field"],
    [fs.readFileSync(file), "the execution abroad exists"],
  ]) {
    const buffer = Buffer.from(content);
    await page.getByLabel("Export file").setInputFiles({ name: "x.json", mimeType: "text/plain", buffer });
    await press(page, "Import");
    await waitForAlert(page, error);
  }
  await page.getByLabel("Id here").fill("copy");
  await press(page, "Import");
  await waitForStatus(page, "imported");
  assert.match(await region(page, "Gate question").innerText(), new RegExp(DIGITS));
  assert.equal(await page.locator(".notice :is(form, .command)").count(), 0);
  assert.equal(await page.getByRole("button", { name: /Cancel|Migrate/ }).count(), 0);
  assert.match(await region(page, "Lineage").innerText(), /abroad through event 2, before the import/);
  assert.equal(await region(page, "Lineage").getByRole("link").count(), 0);
  await saveScreenshots(page, "imported");

  await submitDialog(page, "Fork…", "Fork and run", { "Id of the fork": "revived" });
  await waitForHeading(page, "revived");
  await link(page, "Compare with copy").waitFor();
  await press(page, "Send answer");
  await waitForStatus(page, "completed");
});

browserTest("a branch moves only if it still names the execution that the page showed", async (page) => {
  await runAsk("v1");
  for (const forkId of ["v2", "v3"]) await host.call("executions/v1/fork", { at: 2, forkId });
  const named = async () =>
    (await read("branches")).find((branch) => branch.name === "main").execution.executionId;
  const row = (name) => page.getByRole("row", { name: new RegExp(`^${name} `) });
  async function createBranch(name, id) {
    await region(page, "New branch").getByLabel("Name").fill(name);
    await region(page, "New branch").getByLabel("Execution").fill(id);
    await page.keyboard.press("Enter");
  }
  await visit(page);
  await link(page, "Branches").click();
  await createBranch("main", "v1");
  await row("main").waitFor();
  await createBranch("main", "v2");
  await waitForAlert(page, "The branch main exists");
  await createBranch("next", "v2");
  await row("next").waitFor();
  await saveScreenshots(page, "branches");

  await press(row("next"), "Promote…");
  await page.getByLabel("Branch to move").selectOption("main, which names v1");
  await host.call("branches/main", { id: "v3" });
  await link(row("main"), "v3").waitFor();
  const [request] = await Promise.all([
    page.waitForRequest(/branches\/main$/),
    press(dialog(page), "Promote"),
  ]);
  assert.deepEqual(request.postDataJSON(), { id: "v2", expect: "v1" });
  await waitForAlert(dialog(page), "names v3, and has not moved");
  assert.equal(await named(), "v3");
  await press(page, "Go back");

  await press(row("next"), "Promote…");
  await page.getByLabel("Branch to move").selectOption("main, which names v3");
  await press(dialog(page), "Promote");
  await link(row("main"), "v2").waitFor();
  await submitDialog(page, "Move…", "Move", { "Execution to name": "v1" }, row("main"));
  await link(row("main"), "v1").waitFor();
  assert.equal(await named(), "v1");

  for (const id of ["a", "b"]) await host.call("executions", { flow: "ask", id, input: {}, tenant: "acme" });
  await createBranch("main", "acme~~a");
  await submitDialog(page, "Move…", "Move", { "Execution to name": "acme~~b" }, row("acme~~main"));
  await link(row("acme~~main"), "acme~~b").waitFor();
  assert.equal(await row("acme~~main").getByRole("button", { name: "Promote…" }).count(), 0);
  assert.equal(await named(), "v1");
});

browserTest("the list sends the `next` cursor back unchanged", async (page) => {
  const ids = ["page 1", "page: 2+?&=%2F é", "page 3"];
  for (const id of ids) await host.start("tab", id, 0);
  const { next } = await read("executions?flow=tab&limit=2");
  await page.route(/\/v1\/executions\?/, (route) =>
    route.continue({ url: `${route.request().url()}&limit=2` }),
  );
  await visit(page);
  await page.goto(`${host.url}/#/?flow=tab`);
  await link(page, ids[1]).waitFor();
  const older = page.locator("a[href*='flow=tab']", { hasText: "Older" });
  const [request] = await Promise.all([page.waitForRequest(/cursor=/), older.click()]);
  assert.equal(new URL(request.url()).searchParams.get("cursor"), next);
  await page.locator("tbody tr:only-child", { hasText: ids[0] }).waitFor();
});

browserTest("a reader may compare, and is offered nothing that needs `operate`", async (page) => {
  const { token } = JSON.parse(await host.call("tokens", { name: "reader", grant: { actions: ["read"] } }));
  await runAsk("seen");
  await host.call("executions/seen/fork", { at: 2, forkId: "seen-again" });
  await openInspector(page, { url: host.url, token }, "seen");
  await region(page, "Forks").waitFor();
  assert.equal(await page.getByRole("button", { name: /…|Export/ }).count(), 0);
  assert.equal(await page.getByRole("link", { name: /Branches|Storage/ }).count(), 0);
  await link(page, "Compare").click();
  await region(page, "Differences").waitFor();
  await page.goto(`${host.url}/#/branches`);
  await page.getByText("This page needs a token that allows operate").waitFor();
});

browserTest("retention is applied only after a dry run", async (page) => {
  // The server applies retention by itself too. Wait for one of its passes, and then raise the retention
  // period. That leaves an hour between passes, so the server does not interfere with the test.
  await host.call("executions?wait=120s", { flow: "note", id: "first" });
  const deadline = Date.now() + TIMEOUT_MS;
  while ((await read("executions?flow=note")).executions.length > 0) assert(Date.now() < deadline);
  await host.redeploy("loom.toml", '"1s"', '"1d"');
  for (const id of ["stale", "sealed"]) await host.call("executions?wait=120s", { flow: "note", id });
  await host.call("executions/sealed/hold", { reason: MARKUP });
  host.sql("UPDATE executions SET updated_at = 1 WHERE flow = 'note'");

  await visit(page);
  await link(page, "Storage").click();
  assert.equal(await page.getByRole("button", { name: "Run…" }).count(), 0);
  await press(page, "Dry run");
  await page.getByRole("row", { name: "stale would be deleted" }).waitFor();
  await assertMarkupIsText(page, page.getByRole("row", { name: "sealed would be kept" }));
  await host.state("stale");
  await saveScreenshots(page, "storage");
  await submitDialog(page, "Run…", "Apply retention");
  await page.getByRole("row", { name: "stale deleted" }).waitFor();
  await assert.rejects(host.state("stale"), /not-found/);
  await host.state("sealed");
});

browserTest("a migration is checked first, and a mismatch shows its first difference", async (page) => {
  await Promise.all([
    host.startUntilSuspended("claim", "fits", false),
    host.startUntilSuspended("claim", "misfit", true),
  ]);
  const migrate = dialog(page).getByRole("button", { name: "Migrate" });
  await visit(page, "misfit");
  await press(page, "Migrate…");
  await dialog(page).getByText("It already runs what is deployed").waitFor();
  assert.equal(await migrate.count(), 0);
  await press(page, "Go back");

  await host.redeploy("flows.ts", "old rules", "new rules");
  await press(page, "Migrate…");
  assert.match(
    await dialog(page).locator("pre").innerText(),
    /log has:.*old rules.*\n.*code does:.*new rules/,
  );
  assert.equal(await migrate.count(), 0);
  await saveScreenshots(page, "migrate");

  const { codeFingerprint } = await host.state("fits");
  await visit(page, "fits");
  await press(page, "Migrate…");
  await migrate.waitFor();
  assert.equal((await host.state("fits")).codeFingerprint, codeFingerprint);
  await migrate.press("Enter");
  await dialog(page).waitFor({ state: "detached" });
  await press(page, "Send answer");
  assert.match(await region(page, "Output").innerText(), /new rules/);
});
