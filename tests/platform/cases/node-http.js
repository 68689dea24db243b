// The client of `node:http`.

import { once } from "node:events";
import http from "node:http";
import { Readable } from "node:stream";
import { json, text } from "node:stream/consumers";

export const needsNetwork = true;

const code = (error) => error.code;

async function responseTo(request) {
  const [response] = await once(request, "response");
  return response;
}

export async function post({ url }) {
  const { hostname, port } = new URL(url);
  const agent = new http.Agent({ keepAlive: true });
  const headers = { "X-Number": 1, "x-list": ["a", "b"], "x-removed": "a" };
  const request = http.request({
    hostname,
    port,
    path: "/echo?a=1",
    method: "post",
    auth: "a:b",
    agent,
    headers,
  });
  request.removeHeader("X-Removed");
  await once(request, "socket");
  Readable.from(["é", Buffer.of(0, 255)]).pipe(request);
  const echo = await json(await responseTo(request));
  agent.destroy();
  const sent = ["x-number", "x-list", "x-removed", "authorization"].map((name) => echo.headers[name]);
  return [echo.method, echo.target, echo.base64, sent];
}

export async function statusesAndHeaders({ url }) {
  const limited = await responseTo(http.get(`${url}/status/429?set-cookie=a&set-cookie=b&x-a=1`));
  const redirect = await responseTo(http.get(new URL("/redirect", url)));
  const empty = await responseTo(http.request(`${url}/echo`, { method: "HEAD" }).end());
  return [
    [limited.statusCode, limited.statusMessage, limited.headers["set-cookie"], limited.headers["x-a"]],
    [await text(limited), limited.complete],
    [redirect.statusCode, redirect.headers.location, await text(redirect), await text(empty)],
  ];
}

export async function eventOrder({ url }) {
  const events = [];
  const request = http.get(`${url}/chunked`, (response) => {
    let body = "";
    response.setEncoding("utf8").on("data", (chunk) => (body += chunk));
    response.on("end", () => events.push(body));
  });
  for (const name of ["socket", "finish", "response"]) request.on(name, () => events.push(name));
  await once(request, "close");
  return events;
}

export async function endingEarly({ url }) {
  const idle = http.get(`${url}/hang`, { timeout: 5 }).on("timeout", () => idle.destroy());
  const timedOut = await responseTo(idle).catch(code);
  const aborted = await responseTo(http.get(`${url}/hang`, { signal: AbortSignal.timeout(5) })).catch(code);
  return [timedOut, aborted];
}

export async function invalidRequests({ url }) {
  const attempts = [
    { headers: { a: "b\r\nc: d" } },
    { headers: { "a b": "c" } },
    { protocol: "https:" },
    { path: "/a b" },
  ];
  return Promise.all(attempts.map((options) => (async () => http.get(url, options))().catch(code)));
}

export async function aPathIsSentAsItIsWritten({ url }) {
  const paths = ["/echo/a/../b", "/echo/%2e%2E/echo/./{c}", "/echo?name='d'"];
  const echoes = paths.map(async (path) => json(await responseTo(http.get(url, { path }))));
  return (await Promise.all(echoes)).map(({ target }) => target);
}

export async function aGetRequestMayHaveABody({ url }) {
  const request = http.request(`${url}/echo`, { headers: { "content-length": 5 } }).end("query");
  const { method, body } = await json(await responseTo(request));
  return [method, body];
}

/** A script may replace `fetch` with a package, such as node-fetch, that calls `http.request`. */
export async function theGlobalFetchIsNotUsed({ url }) {
  const original = fetch;
  globalThis.fetch = undefined;
  try {
    return await text(await responseTo(http.get(`${url}/status/200`)));
  } finally {
    globalThis.fetch = original;
  }
}

export async function aHostHeaderMustMatchTheUrl({ url }) {
  const statusWith = (host) => responseTo(http.get(`${url}/status/200`, { headers: { host } }));
  return [await text(await statusWith(new URL(url).host)), await statusWith("127.0.0.1:1").catch(code)];
}
aHostHeaderMustMatchTheUrl.expected = ["status 200", "ERR_NOT_SUPPORTED"];
