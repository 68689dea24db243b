// Tests that each have a browser tab, and what they do in it.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch, PATIENCE } from "./harness.js";

export const MARKUP = `<img src=x onerror="window.ran=1"></script><b>'bold'</b>`;
export const DIGITS = "123456789012345678901234567890";

let browser;
after(async () => (await browser)?.close());

/** A test with a tab of its own, which fails on any script error or breach of the page's policy. */
export function inTab(name, body) {
  test(name, async () => {
    browser ??= launch();
    const context = await (await browser).newContext({ viewport: { width: 1280, height: 800 } });
    const [page, errors] = [await context.newPage(), []];
    page.setDefaultTimeout(PATIENCE);
    page.on("pageerror", (error) => errors.push(error.stack));
    page.on("console", (it) => /Content Security|Trusted/.test(it.text()) && errors.push(it.text()));
    try {
      await body(page);
    } finally {
      await context.close();
      assert.deepEqual(errors, []);
    }
  });
}

/** Follows the link that the server prints, then opens an execution if one is named. */
export async function open(page, { url, token }, id) {
  await page.goto(`${url}/#token=${token}`);
  await page.getByRole("heading", { name: "Executions" }).waitFor();
  if (!id) return;
  await page.getByLabel("Open by id").fill(id);
  await page.keyboard.press("Enter");
}

export const region = (page, name) => page.getByRole("region", { name });
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
export const reaches = (page, status) => page.locator(".title .pill", { hasText: status }).waitFor();

/** Each of `places` shows `MARKUP`, and nothing on the page has been made from it. */
export async function staysText(page, ...places) {
  for (const place of places) await place.getByText("<img src=x onerror=").first().waitFor();
  assert.equal(await page.locator("body :is(img, b, script)").count(), 0);
  assert.equal(await page.evaluate(() => window.ran), undefined);
}
