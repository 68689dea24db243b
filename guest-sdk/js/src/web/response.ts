// `Response`.

// oxlint-disable typescript/no-unsafe-declaration-merging -- a static block adds the interface's members

import { fetchedResponses } from "../failure.ts";
import { Headers, copyHeaders, freezeHeaders } from "./headers.ts";
import { defineInterface, requireArguments, toOptions } from "./idl.ts";
import { type Message, type MessageMembers, defineMessageMembers, setBody } from "./message.ts";
import { parseUrl } from "./url.ts";

export const REDIRECT_STATUSES = [301, 302, 303, 307, 308];
export const BODILESS_STATUSES = [101, 103, 204, 205, 304];

interface ResponseInit {
  status?: number;
  statusText?: string;
  headers?: unknown;
}

export interface ResponseState extends Message {
  type: ResponseType;
  url: string;
  redirected: boolean;
  status: number;
  statusText: string;
}

/** Makes a response without the constructor's checks. */
export let responseWith: (state: Partial<ResponseState>) => Response;

export interface Response extends MessageMembers {}

export class Response {
  static {
    defineMessageMembers(this.prototype, (response) => response.#state);
    responseWith = (state) => {
      const response = new Response();
      Object.assign(response.#state, state);
      return response;
    };
  }

  static error(): Response {
    return responseWith({ type: "error", status: 0, headers: freezeHeaders(new Headers()) });
  }

  static redirect(url: unknown, status = 302): Response {
    requireArguments(arguments.length, 1);
    const headers = freezeHeaders(new Headers({ location: parseUrl(url).href }));
    if (!REDIRECT_STATUSES.includes(Number(status)))
      throw new RangeError(`${status} is not a redirect's status`);
    return responseWith({ status: Number(status), headers });
  }

  static json(value: unknown, init: ResponseInit | undefined = undefined): Response {
    const json = JSON.stringify(value);
    if (json === undefined) throw new TypeError(`JSON cannot hold ${typeof value}`);
    const response = new Response(__loom.encodeText(json), init);
    if (!response.headers.has("content-type")) response.headers.set("content-type", "application/json");
    return response;
  }

  readonly #state: ResponseState;

  constructor(body: unknown = null, init?: ResponseInit) {
    const { headers, status = 200, statusText = "" } = toOptions(init);
    const code = Math.trunc(status);
    if (!(code >= 200 && code <= 599))
      throw new RangeError(`\`status\` must be from 200 to 599, not ${status}`);
    if (/[^\t -~\x80-\xff]/.test(statusText)) throw new TypeError("`statusText` holds an invalid character");
    this.#state = {
      type: "default",
      url: "",
      redirected: false,
      status: code,
      statusText: `${statusText}`,
      headers: new Headers(headers ?? undefined),
      body: null,
    };
    if (body === null) return;
    if (BODILESS_STATUSES.includes(code))
      throw new TypeError(`a response with the status ${code} has no body`);
    setBody(this.#state, body);
  }

  get type(): ResponseType {
    return this.#state.type;
  }

  get url(): string {
    return this.#state.url;
  }

  get redirected(): boolean {
    return this.#state.redirected;
  }

  get status(): number {
    return this.#state.status;
  }

  get ok(): boolean {
    return this.#state.status >= 200 && this.#state.status < 300;
  }

  get statusText(): string {
    return this.#state.statusText;
  }

  clone(): Response {
    const { headers, body } = this.#state;
    const copy = responseWith({ ...this.#state, headers: copyHeaders(headers), body: body?.clone() ?? null });
    const bodyStart = fetchedResponses.get(this);
    if (bodyStart) fetchedResponses.set(copy, bodyStart);
    return copy;
  }
}
defineInterface(Response);
