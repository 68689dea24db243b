// What the tests of `<loom-view>` share: an application that embeds it, and a check of the layout.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import path from "node:path";

const ELEMENT_SOURCE = new URL("../../host/server/inspector/view/loom-view.js", import.meta.url);

const SIZES = { phone: { width: 360, height: 740 }, desktop: { width: 1280, height: 800 } };

const HEAD = `<!doctype html><html lang="en"><meta charset="utf-8"><title>Shop</title>
  <meta name="viewport" content="width=device-width, initial-scale=1"><link rel="stylesheet" href="/style.css">`;
const STYLE = `:root { color-scheme: light dark; font: 16px system-ui }
  body { max-width: 44rem; margin: auto; padding: 16px }`;
const POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src http://127.0.0.1:*; " +
  "require-trusted-types-for 'script'";
const CONTENT_TYPES = { ".css": "text/css", ".js": "text/javascript", ".html": "text/html" };

/**
 * Serves an application on a free port, under a strict content security policy. `routes` maps a path to a function
 * that returns its content. The application also serves the element, as `/loom-view.js`.
 */
export async function serveApplication(routes) {
  const allRoutes = {
    "/style.css": () => STYLE,
    "/loom-view.js": () => fs.readFileSync(ELEMENT_SOURCE),
    ...routes,
  };
  const server = createServer(async ({ url }, response) => {
    if (!allRoutes[url]) {
      response.writeHead(404).end();
      return;
    }
    const type = CONTENT_TYPES[path.extname(url)] ?? "application/json";
    const content = await allRoutes[url]();
    response.writeHead(200, { "content-type": type, "content-security-policy": POLICY });
    response.end(type === "text/html" ? HEAD + content : content);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, close: () => server.close() };
}

/**
 * Checks that the page does not scroll sideways, on a phone or on a desktop. If `SCREENSHOTS` names a folder, it
 * also saves a picture there of each size, in light and in dark.
 */
export async function assertFits(page, name) {
  for (const [size, viewport] of Object.entries(SIZES)) {
    await page.setViewportSize(viewport);
    const overflow = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
    assert(overflow <= 0, `${name} is ${overflow} pixels too wide on a ${size}`);
    if (!process.env.SCREENSHOTS) continue;
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      const file = path.join(process.env.SCREENSHOTS, `${name}-${size}-${colorScheme}.png`);
      await page.screenshot({ path: file, fullPage: true });
    }
  }
}
