// What the tests of `<loom-view>` share: a page that embeds it, sample frames, and checks of what it drew.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import path from "node:path";

const ELEMENT_SOURCE = new URL("../../host/server/inspector/view/loom-view.js", import.meta.url);

export const PHONE = { width: 360, height: 740 };
export const DESKTOP = { width: 1280, height: 800 };

const PAGE = `<!doctype html><html lang="en"><meta charset="utf-8"><title>Shop</title>
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <link rel="stylesheet" href="/style.css"><script type="module" src="/loom-view.js"></script>
  <loom-view></loom-view>`;
const STYLE = `:root { color-scheme: light dark; font: 16px system-ui }
  body { max-width: 44rem; margin: auto; padding: 16px }`;

/** Serves an application's page, with one `<loom-view>` and a strict content security policy, on a free port. */
export async function serveApplication() {
  const files = {
    "/": { type: "text/html", body: PAGE },
    "/style.css": { type: "text/css", body: STYLE },
    "/loom-view.js": { type: "text/javascript", body: fs.readFileSync(ELEMENT_SOURCE) },
  };
  const policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src http://127.0.0.1:*; " +
    "require-trusted-types-for 'script'";
  const server = createServer((request, response) => {
    const file = files[request.url];
    if (!file) response.writeHead(404).end();
    else
      response
        .writeHead(200, { "content-type": file.type, "content-security-policy": policy })
        .end(file.body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, close: () => server.close() };
}

/**
 * Checks that the page does not scroll sideways, on a phone or on a desktop. If `SCREENSHOTS` names a folder, it
 * also saves a picture there of each size, in light and in dark.
 */
export async function assertFits(page, name) {
  for (const [size, viewport] of Object.entries({ phone: PHONE, desktop: DESKTOP })) {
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
