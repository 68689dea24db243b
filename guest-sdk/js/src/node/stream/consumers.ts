// `node:stream/consumers`, which reads a whole stream.

import { Buffer } from "../internal/buffer.ts";
import { defaultExport } from "../internal/exports.ts";
import * as namespace from "./consumers.ts";

type Source = AsyncIterable<string | Uint8Array>;

export async function buffer(source: Source): Promise<Buffer> {
  const chunks = [];
  for await (const chunk of source) chunks.push(chunk instanceof Uint8Array ? chunk : Buffer.from(chunk));
  return Buffer.concat(chunks);
}

export async function bytes(source: Source): Promise<Uint8Array<ArrayBuffer>> {
  return new Uint8Array(await buffer(source));
}

export async function arrayBuffer(source: Source): Promise<ArrayBuffer> {
  return (await bytes(source)).buffer;
}

export async function blob(source: Source): Promise<Blob> {
  return new Blob([await bytes(source)]);
}

export async function text(source: Source): Promise<string> {
  return new TextDecoder().decode(await bytes(source));
}

export async function json(source: Source): Promise<unknown> {
  return JSON.parse(await text(source));
}

export default defaultExport(namespace);
