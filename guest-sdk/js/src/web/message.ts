// What `Request` and `Response` have in common: headers, a body, and the methods that read the body.

import { fetchedResponses, fromWire } from "../failure.ts";
import { type Blob, blobOf } from "./blob.ts";
import { type Body, extractBody } from "./body.ts";
import { FormData } from "./form-data.ts";
import type { Headers } from "./headers.ts";
import { decodeMultipart } from "./multipart.ts";
import type { ReadableStream } from "./streams.ts";
import { decodeUtf8, withoutBom } from "./text.ts";

export interface Message {
  headers: Headers;
  body: Body | null;
}

/** Gives `message` a body, and the content type that the body implies unless the message has one. */
export function setBody(message: Message, value: unknown): void {
  const { body, type } = extractBody(value);
  message.body = body;
  if (type && !message.headers.has("content-type")) message.headers.set("content-type", type);
}

/** Parses the content type. If the header was sent several times, the last valid value counts. */
function mediaType({ headers }: Message): ReturnType<Native["parseMediaType"]> {
  const values = headers.get("content-type")?.match(/(?:"(?:\\.|[^"\\])*"?|[^",])+/g) ?? [];
  return values
    .map((value) => __loom.parseMediaType(value))
    .findLast((type) => type && type.essence !== "*/*");
}

async function readBytes({ body }: Message): Promise<Uint8Array<ArrayBuffer>> {
  return body ? await body.readAll() : new Uint8Array();
}

async function readText(owner: object, message: Message): Promise<string> {
  const bytes = await readBytes(message);
  if (!fetchedResponses.has(owner)) return withoutBom(decodeUtf8(bytes));
  try {
    return __loom.responseText([...message.headers], bytes);
  } catch (failure) {
    throw fromWire(failure as WireFailure);
  }
}

async function readForm(message: Message): Promise<FormData> {
  const bytes = await readBytes(message);
  const type = mediaType(message);
  if (type?.essence === "multipart/form-data") return decodeMultipart(bytes, type.boundary);
  if (type?.essence !== "application/x-www-form-urlencoded") {
    throw new TypeError(
      "the content type is neither multipart/form-data nor application/x-www-form-urlencoded",
    );
  }
  const form = new FormData();
  for (const [name, value] of __loom.parseQuery(decodeUtf8(bytes))) form.append(name, value);
  return form;
}

/** The members that `defineMessageMembers` adds. */
export interface MessageMembers {
  readonly headers: Headers;
  readonly body: ReadableStream | null;
  readonly bodyUsed: boolean;
  arrayBuffer(): Promise<ArrayBuffer>;
  blob(): Promise<Blob>;
  bytes(): Promise<Uint8Array<ArrayBuffer>>;
  formData(): Promise<FormData>;
  json(): Promise<unknown>;
  text(): Promise<string>;
}

/** The web puts these members on each prototype, and not on a base class. */
export function defineMessageMembers<T extends object>(prototype: T, messageOf: (owner: T) => Message): void {
  const members: MessageMembers & ThisType<T> = {
    get headers() {
      return messageOf(this).headers;
    },
    get body() {
      return messageOf(this).body?.stream ?? null;
    },
    get bodyUsed() {
      return messageOf(this).body?.isUsed ?? false;
    },
    async arrayBuffer() {
      return (await readBytes(messageOf(this))).buffer;
    },
    async blob() {
      return blobOf(await readBytes(messageOf(this)), mediaType(messageOf(this))?.text);
    },
    async bytes() {
      return await readBytes(messageOf(this));
    },
    async formData() {
      return await readForm(messageOf(this));
    },
    async json() {
      return __loom.parseJson(await readText(this, messageOf(this)));
    },
    async text() {
      return await readText(this, messageOf(this));
    },
  };
  Object.defineProperties(prototype, Object.getOwnPropertyDescriptors(members));
}
