// What both protocols' tests share. A scenario serves this folder's project, and runs a test file in that project's folder.

import assert from "node:assert/strict";
import path from "node:path";
import { after } from "node:test";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { TIMEOUT_MS, launchBrowser } from "../browser/harness.js";

export const { LOOM_SERVER: server, LOOM_TOKEN: operator } = process.env;
assert(server && operator, "set LOOM_SERVER and LOOM_TOKEN");

/** Text that turns into elements if anything reads it as HTML or as Markdown. */
export const MARKUP = '<img src=x onerror="alert(1)"> **bold** [link](/x) `code` &amp; </script>';

const browser = await launchBrowser();
after(() => browser.close());

/** Sends a request to the API. It is a POST if it has a body. */
export function request(route, { token = operator, body, headers, signal } = {}) {
  return fetch(`${server}/v1/${route}`, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${token}`, ...headers },
    body: body && JSON.stringify(body),
    signal,
  });
}

/** Calls the API as an operator, and returns the response's JSON. */
export async function call(route, body) {
  const response = await request(route, { body });
  const text = await response.text();
  assert(response.ok, text);
  return JSON.parse(text);
}

export function startUntilParked(flow, id, input = null) {
  return call("executions", { flow, id, input, wait: "1m", until: "parked" });
}

/** Bundles a script of this folder, with the packages that it imports. */
export async function bundle(name) {
  const entryPoints = [fileURLToPath(new URL(name, import.meta.url))];
  const { outputFiles } = await build({ entryPoints, bundle: true, format: "iife", write: false });
  return outputFiles[0].text;
}

/** Opens an empty page on the server's origin, and runs `script` in it. An uncaught error in the page fails the test. */
export async function openPage(test, script) {
  const page = await browser.newPage({ viewport: { width: 420, height: 900 } });
  page.setDefaultTimeout(TIMEOUT_MS);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  test.after(async () => {
    await page.close();
    assert.deepEqual(errors, []);
  });
  const body = '<!doctype html><meta charset="utf-8"><body style="font-family: sans-serif">';
  await page.route(`${server}/test-page`, (route) => route.fulfill({ contentType: "text/html", body }));
  await page.goto(`${server}/test-page`);
  await page.addScriptTag({ content: script });
  return page;
}

/** Saves a picture of the page, if SCREENSHOTS names a folder. */
export async function screenshot(page, name) {
  if (!process.env.SCREENSHOTS) return;
  await page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
}
