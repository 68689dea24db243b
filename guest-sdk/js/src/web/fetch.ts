// `fetch`, which only tools may call. The host checks every request against the tool's `egress`,
// including each request that follows a redirect.

import { fetchedResponses } from "../failure.ts";
import { currentLoop } from "../loop.ts";
import { type ToolLoop, endOnlyAfter, isToolLoop } from "../tool.ts";
import { Body } from "./body.ts";
import { Exchange, type Upload } from "./exchange.ts";
import { type Headers, receivedHeaders } from "./headers.ts";
import { Request, type RequestInit, type RequestState, requestState } from "./request.ts";
import { BODILESS_STATUSES, REDIRECT_STATUSES, type Response, responseWith } from "./response.ts";
import { decodeUtf8 } from "./text.ts";

const MAX_REDIRECTS = 20;
/** These headers describe the connection or the framing of the body, so a script does not choose them. */
const FRAMING_HEADERS = ["host", "content-length", "connection", "keep-alive", "transfer-encoding"];
/** These headers are dropped when a redirect leads to another origin. */
const CREDENTIAL_HEADERS = ["authorization", "cookie", "proxy-authorization"];
/** These headers are dropped when a redirect drops the body. */
const BODY_HEADERS = ["content-type", "content-encoding", "content-language", "content-location"];

export async function fetch(input: unknown, init: RequestInit | undefined = undefined): Promise<Response> {
  const request = requestState(new Request(input, init));
  // Ignoring the option would skip a check that the script relies on.
  if (request.settings.integrity)
    throw new TypeError("fetch does not support `integrity`; check a digest instead");
  if (request.url.protocol === "data:") return readDataUrl(request);
  return await send(request);
}

/** Sends a request over the network. `node:http` calls this too, because a script may replace `fetch`. */
export function send(request: RequestState): Promise<Response> {
  if (!isToolLoop(currentLoop) || !currentLoop.readResponse) {
    throw new Error(
      "a flow cannot call fetch, because a replay would send the request again; " +
        "fetch inside a tool, and call the tool with ctx.step",
    );
  }
  const response = sendFollowingRedirects(currentLoop, request);
  if (!["GET", "HEAD"].includes(request.settings.method)) endOnlyAfter(response);
  return response;
}

function withoutFragment({ href }: UrlParts): string {
  return href.split("#", 1)[0];
}

function readDataUrl({ url, settings, signal }: RequestState): Response {
  if (signal?.aborted) throw signal.reason;
  const data = __loom.readDataUrl(url.href);
  if (!data) throw new TypeError("the data: URL is not valid");
  return responseWith({
    type: "basic",
    url: withoutFragment(url),
    statusText: "OK",
    headers: receivedHeaders([["content-type", data.type]]),
    body: settings.method === "HEAD" ? null : new Body(data.bytes),
  });
}

function toUpload(method: string, headers: Headers, body: Body | null): Upload | undefined {
  if (!body)
    return /^(POST|PUT|PATCH)$/.test(method) ? { reader: { read: () => null }, length: 0 } : undefined;
  // Some servers refuse a chunked body, so a script may say how long its stream is.
  const declared = headers.get("content-length") ?? "";
  const length = body.bytes?.length ?? (/^\d+$/.test(declared) ? Number(declared) : undefined);
  return { reader: body.take(), length };
}

/** Sends one request without following redirects. */
function sendOnce(exchange: Exchange, { url, settings, headers, body }: RequestState): Promise<ResponseHead> {
  if (!["http:", "https:"].includes(url.protocol) || url.username || url.password) {
    throw new TypeError("fetch takes an http, https or data URL with no user name or password");
  }
  const { method } = settings;
  const upload = toUpload(method, headers, body);
  const pairs = [...headers].filter(([name]) => !FRAMING_HEADERS.includes(name));
  if (upload?.length !== undefined) pairs.push(["content-length", `${upload.length}`]);
  const isSecure = url.protocol === "https:";
  return exchange.send(
    { method, isSecure, host: url.host, path: url.pathname + url.search, headers: pairs },
    upload,
  );
}

async function sendFollowingRedirects(loop: ToolLoop, request: RequestState): Promise<Response> {
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const exchange = new Exchange(loop, request.signal);
    const { status, statusText, headers: pairs } = await sendOnce(exchange, request);
    const headers = receivedHeaders(pairs);
    const location = REDIRECT_STATUSES.includes(status) && headers.get("location");
    if (location && request.settings.redirect !== "manual") {
      await exchange.drain();
      applyRedirect(request, status, location);
      continue;
    }
    const hasBody = request.settings.method !== "HEAD" && !BODILESS_STATUSES.includes(status);
    if (!hasBody) await exchange.drain();
    const response = responseWith({
      type: "basic",
      url: withoutFragment(request.url),
      redirected: redirects > 0,
      status,
      statusText,
      headers,
      body: hasBody ? new Body(exchange) : null,
    });
    // `Failure.fromResponse` quotes the body but cannot wait for it. So if the response is not `ok`, its
    // first chunk is read here. The host has that chunk ready.
    const bodyStart = status >= 300 ? exchange.peek() : undefined;
    fetchedResponses.set(response, bodyStart ?? new Uint8Array());
    return response;
  }
  throw notFollowed(`there were over ${MAX_REDIRECTS} redirects`);
}

function notFollowed(why: string): TypeError {
  return new TypeError(`the server's redirect was not followed: ${why}`);
}

/** Changes `request` into the request that follows a redirect. */
function applyRedirect(request: RequestState, status: number, location: string): void {
  const { settings, headers } = request;
  if (settings.redirect === "error") throw notFollowed('`redirect` is "error"');
  // Each character of a header is one byte, and servers write a location in UTF-8.
  const target = decodeUtf8(Uint8Array.from(location, (character) => character.charCodeAt(0)));
  const url = __loom.parseUrl(target, request.url.href);
  if (!url) throw notFollowed("the location is not a valid URL");
  if (url.origin !== request.url.origin) CREDENTIAL_HEADERS.forEach((name) => headers.delete(name));
  request.url = url;
  if (redirectBecomesGet(status, settings.method)) {
    settings.method = "GET";
    request.body = null;
    BODY_HEADERS.forEach((name) => headers.delete(name));
  } else if (request.body) {
    if (!request.body.bytes) throw notFollowed("the body is a stream, which cannot be sent again");
    request.body = new Body(request.body.bytes);
  }
}

function redirectBecomesGet(status: number, method: string): boolean {
  if (status === 303) return method !== "HEAD";
  return (status === 301 || status === 302) && method === "POST";
}
