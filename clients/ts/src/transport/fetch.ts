// The transport for browsers, edge runtimes and anything else that has `fetch`.

import type { HttpResponse, Transport } from "./transport.ts";

async function* chunksOf(response: Response): AsyncIterable<string> {
  if (!response.body) return;
  const reader = response.body.getReader();
  const decoder = new TextDecoder();
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    yield decoder.decode(read.value, { stream: true });
  }
}

function wrap(response: Response): HttpResponse {
  return {
    status: response.status,
    header: (name) => response.headers.get(name) ?? undefined,
    text: () => response.text(),
    chunks: () => chunksOf(response),
  };
}

export function createTransport(url: URL, send?: typeof fetch): Transport {
  const base = url.origin + url.pathname.replace(/\/+$/, "");
  return ({ method, path, headers, body }) => {
    // `fetch` would resolve such a segment, and so send the request to another route.
    if (/\/\.\.?(\/|\?|$)/.test(path)) throw new TypeError('fetch cannot send the id or key "." or ".."');
    const controller = new AbortController();
    // A redirect is not followed, because that could turn a POST into a GET.
    const init: RequestInit = { method, headers, body, signal: controller.signal, redirect: "manual" };
    return { response: (send ?? fetch)(base + path, init).then(wrap), abort: () => controller.abort() };
  };
}
