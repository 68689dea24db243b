// `fetch`, for tools. The host checks every request, each redirect's too, against the tool's `egress`.

import { fetched, fromWire } from "../failure.ts";
import { type Loop, changes, loop } from "../loop.ts";
import type { AbortSignal } from "./abort.ts";
import { Headers, Request, type RequestInit, Response, Stream } from "./messages.ts";

type Take = NonNullable<Loop["take"]>;

const MAX_REDIRECTS = 20;
/** The host writes these itself. */
const FRAMING = ["host", "content-length", "connection", "keep-alive", "transfer-encoding"];
const CREDENTIALS = ["authorization", "cookie", "proxy-authorization"];

let lastId = 0;

async function exchange(
  take: Take,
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
  const head = {
    method,
    isSecure: url.protocol === "https:",
    host: url.host,
    path: url.pathname + url.search,
  };
  try {
    __loom.send(id, { ...head, headers: [...headers].filter(([name]) => !FRAMING.includes(name)) }, body);
  } catch (failure) {
    throw fromWire(failure as WireFailure);
  }
  // What is awaited then arrives as `null`.
  const hangUp = (): void => __loom.hangUp(id);
  const close = (): IteratorReturnResult<undefined> => {
    hangUp();
    signal.removeEventListener("abort", hangUp);
    return { done: true, value: undefined };
  };
  const next = async <T>(): Promise<T> => {
    try {
      const arrived = await take(id);
      signal.throwIfAborted();
      return arrived as T;
    } catch (error) {
      close();
      throw error;
    }
  };
  signal.addEventListener("abort", hangUp);
  const answer = await next<ResponseHead>();

  // `Failure.fromResponse` cannot wait, so a refusal's explanation is taken now. The host has it ready.
  let taken = answer.status >= 300 ? takeNow(id) : undefined;
  const explanation = taken?.piece?.slice() ?? new Uint8Array();
  const read = (): Promise<Uint8Array | null> => {
    const early = taken;
    taken = undefined;
    if (early?.failure) {
      close();
      throw early.failure;
    }
    return early?.piece && !signal.aborted ? Promise.resolve(early.piece) : next();
  };

  let reading: Promise<Uint8Array | null> = Promise.resolve(null);
  const pieces: AsyncIterator<Uint8Array> = {
    // One read at a time, however they are asked for.
    next: () => (reading = reading.then(read)).then((value) => (value ? { done: false, value } : close())),
    return: async () => close(),
  };
  const response = Object.assign(new Response(new Stream(pieces), answer), { url: url.href });
  fetched.set(response, explanation);
  return response;
}

/** Whatever has already arrived of a body. */
function takeNow(id: number): { piece?: Uint8Array; failure?: Error } {
  try {
    return { piece: (__loom.take(id) as Uint8Array | null | undefined) ?? undefined };
  } catch (failure) {
    return { failure: fromWire(failure as WireFailure) };
  }
}

export async function fetch(input: unknown, init?: RequestInit): Promise<Response> {
  const { take } = loop;
  if (!take) {
    throw new Error(
      "a flow cannot call fetch, as a replay would send the request again; fetch inside a tool, and call that with ctx.step",
    );
  }
  const request = new Request(input, init);
  const response = follow(take, request);
  if (!["GET", "HEAD"].includes(request.method)) changes.add(response);
  return response.finally(() => changes.delete(response));
}

async function follow(take: Take, request: Request): Promise<Response> {
  const headers = new Headers(request.headers);
  let { method } = request;
  let body = request.body
    ? await request.bytes()
    : /^P(OST|UT|ATCH)$/.test(method)
      ? new Uint8Array()
      : undefined;
  let url = __loom.parseUrl(request.url, undefined);
  for (let redirects = 0; url && redirects <= MAX_REDIRECTS; redirects++) {
    const response = await exchange(take, url, method, headers, body, request.signal);
    const location = [301, 302, 303, 307, 308].includes(response.status) && response.headers.get("location");
    if (!location || request.redirect === "manual")
      return Object.assign(response, { redirected: redirects > 0 });
    // To its end, so that the host knows that the request was answered.
    await response.bytes();
    if (request.redirect === "error") break;
    if (response.status === 303 ? method !== "HEAD" : response.status < 303 && method === "POST") {
      [method, body] = ["GET", undefined];
      headers.delete("content-type");
    }
    const { origin } = url;
    url = __loom.parseUrl(location, url.href);
    if (url?.origin !== origin) CREDENTIALS.forEach((name) => headers.delete(name));
  }
  throw new TypeError(
    "the server's redirect was not followed: it is not allowed, not valid, or one too many",
  );
}
