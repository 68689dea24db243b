// Gives each test a browser tab of its own, and holds the helpers that the tests use in that tab.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launchBrowser, TIMEOUT_MS } from "./harness.js";

/** Text that would create elements and run a script if the page parsed it as HTML. */
export const MARKUP = `<img src=x onerror="window.ran=1"></script><b>'bold'</b>`;
/** A number that JavaScript would round. */
export const DIGITS = "123456789012345678901234567890";

let browser;
after(async () => (await browser)?.close());

/** Declares a test. It also fails on any script error, or any violation of the content security policy. */
export function browserTest(name, body) {
  test(name, async () => {
    browser ??= launchBrowser();
    const context = await (await browser).newContext({ viewport: { width: 1280, height: 800 } });
    const page = await context.newPage();
    const errors = [];
    page.setDefaultTimeout(TIMEOUT_MS);
    page.on("pageerror", (error) => errors.push(error.stack));
    page.on("console", (message) => {
      if (/Content Security|Trusted/.test(message.text())) errors.push(message.text());
    });
    try {
      await body(page);
    } finally {
      await context.close();
      assert.deepEqual(errors, []);
    }
  });
}

/** Follows the link that the server prints, and then opens the execution `id` if it is given. */
export async function openInspector(page, { url, token }, id) {
  await page.goto(`${url}/#token=${token}`);
  await page.getByRole("heading", { name: "Executions" }).waitFor();
  if (!id) return;
  await page.getByLabel("Open by id").fill(id);
  await page.keyboard.press("Enter");
}

export const region = (page, name) => page.getByRole("region", { name });
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
export const waitForStatus = (page, status) => page.locator(".title .pill", { hasText: status }).waitFor();

/** Checks that each of `places` shows `MARKUP` as text, and that the page has not parsed or run it. */
export async function assertMarkupIsText(page, ...places) {
  for (const place of places) await place.getByText("<img src=x onerror=").first().waitFor();
  assert.equal(await page.locator("body :is(img, b, script)").count(), 0);
  assert.equal(await page.evaluate(() => window.ran), undefined);
}
