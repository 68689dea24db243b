// A loopback HTTP server that stands in for the services that test code calls.
//
// Every mock has the routes in `GENERIC_ROUTES`, and a test may add its own. A route's key is a method and a
// path, such as "POST /v1/charges". The method `*` matches any method, and a final `*` matches the rest of a path.
// A handler receives `(request, response)`. It either writes to Node's `response`, or returns a value to send as
// JSON.

import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";

const COMPRESSORS = { gzip: gzipSync, deflate: deflateSync, br: brotliCompressSync };
const DEFAULT_PARTS = ["one", "two", "three"];

/** Sends each of `chunks` separately, so that the client sees a stream. */
export async function sendChunks(response, contentType, chunks) {
  response.writeHead(200, { "content-type": contentType });
  for (const chunk of chunks) {
    response.write(chunk);
    await sleep(2);
  }
  response.end();
}

/** Sends server-sent events. Each has `data`, which is text or JSON, and may have an `event` name. */
export function sendEvents(response, events) {
  const chunks = events.map(({ event, data }) => {
    const text = typeof data === "string" ? data : JSON.stringify(data);
    return `${event ? `event: ${event}\n` : ""}data: ${text}\n\n`;
  });
  return sendChunks(response, "text/event-stream", chunks);
}

export function sendJson(response, status, value, headers = {}) {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify(value));
}

/** Returns the JSON form of a request. `body` is the body as UTF-8 text, and `base64` has its exact bytes. */
function describe({ method, target, headers, body }) {
  return { method, target, headers, body: body.toString(), base64: body.toString("base64") };
}

function parts(query) {
  return query.has("part") ? query.getAll("part") : DEFAULT_PARTS;
}

const GENERIC_ROUTES = {
  "* /echo*": describe,

  // Sends the request's body back, with the same content type.
  "* /mirror": ({ headers, body }, response) => {
    response.writeHead(200, { "content-type": headers["content-type"] ?? "application/octet-stream" });
    response.end(body);
  },

  // `/status/429?retry-after=1` has the status 429. Each query parameter becomes a header.
  "* /status/*": ({ path, query }, response) => {
    const status = Number(path.split("/").at(-1));
    response.writeHead(status, [...query].flat());
    response.end(`status ${status}`);
  },

  // `/redirect?status=307&to=/echo`
  "* /redirect": ({ query }, response) => {
    response.writeHead(Number(query.get("status") ?? 302), { location: query.get("to") ?? "/echo" });
    response.end();
  },

  // `/chunked?part=a&part=b`
  "* /chunked": ({ query }, response) => sendChunks(response, "text/plain", parts(query)),

  // `/sse?part=a&part=b`
  "* /sse": ({ query }, response) => {
    const events = parts(query).map((data) => ({ data }));
    return sendEvents(response, events);
  },

  // `/gzip?text=hello`, and likewise `/deflate` and `/br`
  ...Object.fromEntries(
    Object.entries(COMPRESSORS).map(([encoding, compress]) => [
      `* /${encoding}`,
      ({ query }, response) => {
        response.writeHead(200, { "content-type": "text/plain", "content-encoding": encoding });
        response.end(compress(query.get("text") ?? "compressed text"));
      },
    ]),
  ),

  // Never answers, so that a test can abort the request.
  "* /hang": (_, response) => once(response, "close").then(() => {}),
};

function matches(key, { method, path }) {
  const [routeMethod, routePath] = key.split(" ");
  if (routeMethod !== "*" && routeMethod !== method) return false;
  return routePath.endsWith("*") ? path.startsWith(routePath.slice(0, -1)) : path === routePath;
}

/**
 * Starts a mock on a free port, and returns `{ url, reset, close }`.
 *
 * A handler's request has `method`, `path`, `query`, `target` (the path with its query), `headers`, `body` (a
 * `Buffer`), and `count`, which is 1 for the route's first request since `reset`.
 *
 * `GET /requests` returns the requests that have arrived since it was last called.
 */
export async function startMock(ownRoutes = {}) {
  const routes = [...Object.entries(ownRoutes), ...Object.entries(GENERIC_ROUTES)];
  const counts = new Map();
  const received = [];

  async function handle(incoming, response) {
    const { method, headers, url: target } = incoming;
    const { pathname: path, searchParams: query } = new URL(`http://127.0.0.1${target}`);
    const request = { method, path, query, target, headers, body: await buffer(incoming) };
    if (matches("GET /requests", request)) return received.splice(0);
    received.push(describe(request));
    const route = routes.find(([key]) => matches(key, request));
    if (!route) return sendJson(response, 404, { error: `the mock has no route for ${method} ${path}` });
    const [key, handler] = route;
    counts.set(key, (counts.get(key) ?? 0) + 1);
    return handler({ ...request, count: counts.get(key) }, response);
  }

  const server = createServer(async (incoming, response) => {
    try {
      const result = await handle(incoming, response);
      if (result !== undefined && !response.headersSent) sendJson(response, 200, result);
    } catch (error) {
      if (response.headersSent) response.destroy();
      else sendJson(response, 500, { error: `the mock's route failed: ${error.stack}` });
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    reset() {
      counts.clear();
      received.length = 0;
    },
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
