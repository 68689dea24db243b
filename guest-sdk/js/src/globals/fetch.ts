// `fetch`, which only tools may call. The host checks every request against the tool's `egress`,
// including each request that follows a redirect.

import { fetchedResponses, fromWire } from "../failure.ts";
import { type EventLoop, currentLoop, pendingWrites } from "../loop.ts";
import type { AbortSignal } from "../web/abort.ts";
import { Headers, Request, type RequestInit, Response, Stream } from "../web/messages.ts";

type ReadResponse = NonNullable<EventLoop["readResponse"]>;

const MAX_REDIRECTS = 20;
/** The host writes these headers itself. */
const FRAMING_HEADERS = ["host", "content-length", "connection", "keep-alive", "transfer-encoding"];
/** These headers are dropped when a redirect leads to another origin. */
const CREDENTIAL_HEADERS = ["authorization", "cookie", "proxy-authorization"];

let lastId = 0;

/** Sends one request without following redirects. Resolves when the head of the response has arrived. */
async function sendOnce(
  readResponse: ReadResponse,
  url: UrlParts,
  method: string,
  headers: Headers,
  body: Uint8Array | undefined,
  signal: AbortSignal,
): Promise<Response> {
  if (!["http:", "https:"].includes(url.protocol) || url.username || url.password) {
    throw new TypeError("fetch takes an http or https URL with no user name or password");
  }
  signal.throwIfAborted();
  const id = ++lastId;
  const requestHead = {
    method,
    isSecure: url.protocol === "https:",
    host: url.host,
    path: url.pathname + url.search,
    headers: [...headers].filter(([name]) => !FRAMING_HEADERS.includes(name)),
  };
  try {
    __loom.httpSend(id, requestHead, body);
  } catch (failure) {
    throw fromWire(failure as WireFailure);
  }
  // Closing the request makes a read that is waiting resolve to `null`.
  const closeRequest = (): void => __loom.httpClose(id);
  const finish = (): IteratorReturnResult<undefined> => {
    closeRequest();
    signal.removeEventListener("abort", closeRequest);
    return { done: true, value: undefined };
  };
  const nextPart = async <T>(): Promise<T> => {
    try {
      const part = await readResponse(id);
      signal.throwIfAborted();
      return part as T;
    } catch (error) {
      finish();
      throw error;
    }
  };
  signal.addEventListener("abort", closeRequest);
  const responseHead = await nextPart<ResponseHead>();

  // `Failure.fromResponse` quotes the body but cannot wait for it. So if the response is not `ok`, its
  // first chunk is read here. The host has that chunk ready.
  let readAhead = responseHead.status >= 300 ? readWithoutWaiting(id) : undefined;
  const bodyStart = readAhead?.chunk?.slice() ?? new Uint8Array();
  const readChunk = (): Promise<Uint8Array | null> => {
    const early = readAhead;
    readAhead = undefined;
    if (early?.failure) {
      finish();
      throw early.failure;
    }
    return early?.chunk && !signal.aborted ? Promise.resolve(early.chunk) : nextPart();
  };

  let lastRead: Promise<Uint8Array | null> = Promise.resolve(null);
  const chunks: AsyncIterator<Uint8Array> = {
    next: () => {
      // Each read waits for the previous read, even if the caller asks for several chunks at once.
      lastRead = lastRead.then(readChunk);
      return lastRead.then((value) => (value ? { done: false, value } : finish()));
    },
    return: async () => finish(),
  };
  const response = Object.assign(new Response(new Stream(chunks), responseHead), { url: url.href });
  fetchedResponses.set(response, bodyStart);
  return response;
}

/** Reads the part of a body that has already arrived. */
function readWithoutWaiting(id: number): { chunk?: Uint8Array; failure?: Error } {
  try {
    return { chunk: (__loom.httpRead(id) as Uint8Array | null | undefined) ?? undefined };
  } catch (failure) {
    return { failure: fromWire(failure as WireFailure) };
  }
}

export async function fetch(input: unknown, init?: RequestInit): Promise<Response> {
  const { readResponse } = currentLoop;
  if (!readResponse) {
    throw new Error(
      "a flow cannot call fetch, because a replay would send the request again; " +
        "fetch inside a tool, and call the tool with ctx.step",
    );
  }
  const request = new Request(input, init);
  const response = sendFollowingRedirects(readResponse, request);
  if (!["GET", "HEAD"].includes(request.method)) pendingWrites.add(response);
  return response.finally(() => pendingWrites.delete(response));
}

async function sendFollowingRedirects(readResponse: ReadResponse, request: Request): Promise<Response> {
  const headers = new Headers(request.headers);
  let { method } = request;
  let body: Uint8Array | undefined;
  if (request.body) body = await request.bytes();
  else if (/^(POST|PUT|PATCH)$/.test(method)) body = new Uint8Array();
  let url = __loom.parseUrl(request.url, undefined);
  for (let redirects = 0; url && redirects <= MAX_REDIRECTS; redirects++) {
    const response = await sendOnce(readResponse, url, method, headers, body, request.signal);
    const location = [301, 302, 303, 307, 308].includes(response.status) && response.headers.get("location");
    if (!location || request.redirect === "manual") {
      return Object.assign(response, { redirected: redirects > 0 });
    }
    // The body is read to its end, so that the host knows that the request was answered.
    await response.bytes();
    if (request.redirect === "error") break;
    if (redirectBecomesGet(response.status, method)) {
      method = "GET";
      body = undefined;
      headers.delete("content-type");
    }
    const { origin } = url;
    url = __loom.parseUrl(location, url.href);
    if (url?.origin !== origin) CREDENTIAL_HEADERS.forEach((name) => headers.delete(name));
  }
  throw new TypeError(
    `the server's redirect was not followed: \`redirect\` is "error", the location is not a valid URL, ` +
      `or there were over ${MAX_REDIRECTS} redirects`,
  );
}

function redirectBecomesGet(status: number, method: string): boolean {
  if (status === 303) return method !== "HEAD";
  return (status === 301 || status === 302) && method === "POST";
}
