// The stream classes, which come from web-streams-polyfill. They use only promises, and set no timers.
//
// A flow tracks the promises that the global `Promise` creates, and rejects them to deliver a cancellation or to
// report a deadlock (see `promises.ts`). A stream's inner promises must not be tracked, because rejecting one
// would corrupt the stream. The promises that a script waits on, such as that of `read`, must be tracked, or the
// `finally` blocks of a flow that is stuck there would never run.

import { NativePromise } from "../promises.ts";
import { cloneSelf, customInspect, defineHidden, refuseClone } from "./idl.ts";

type Polyfill = typeof import("web-streams-polyfill");

declare function require(name: "web-streams-polyfill"): Polyfill;

/** The polyfill keeps the `Promise` that it finds when it loads, which may be after a flow has begun. */
function loadPolyfill(): Polyfill {
  const current = globalThis.Promise;
  globalThis.Promise = NativePromise;
  try {
    return require("web-streams-polyfill");
  } finally {
    globalThis.Promise = current;
  }
}

export const {
  ByteLengthQueuingStrategy,
  CountQueuingStrategy,
  ReadableByteStreamController,
  ReadableStream,
  ReadableStreamBYOBReader,
  ReadableStreamBYOBRequest,
  ReadableStreamDefaultController,
  ReadableStreamDefaultReader,
  TransformStream,
  TransformStreamDefaultController,
  WritableStream,
  WritableStreamDefaultController,
  WritableStreamDefaultWriter,
} = loadPolyfill();

export type ReadableStream<T = Uint8Array> = import("web-streams-polyfill").ReadableStream<T>;
export type WritableStream<T> = import("web-streams-polyfill").WritableStream<T>;
export type TransformStream<I, O> = import("web-streams-polyfill").TransformStream<I, O>;

/** Makes a flow track the promises that a method returns. */
function trackInFlows(prototype: object, name: string): void {
  const method: (...values: unknown[]) => Promise<unknown> = Reflect.get(prototype, name);
  function tracked(this: unknown, ...values: unknown[]): Promise<unknown> {
    const result = method.apply(this, values);
    return Promise === NativePromise
      ? result
      : new Promise((resolve, reject) => result.then(resolve, reject));
  }
  Object.defineProperties(tracked, { name: { value: name }, length: { value: method.length } });
  Reflect.set(prototype, name, tracked);
}

/** Keeps the polyfill's inner state out of `console.log`. */
function inspectStream(this: { [Symbol.toStringTag]: string; locked?: boolean }): string {
  return `${this[Symbol.toStringTag]} {${"locked" in this ? ` locked: ${this.locked} ` : ""}}`;
}

trackInFlows(ReadableStream.prototype, "pipeTo");
trackInFlows(ReadableStreamDefaultReader.prototype, "read");
trackInFlows(ReadableStreamBYOBReader.prototype, "read");
trackInFlows(Object.getPrototypeOf(new ReadableStream().values()), "next");
trackInFlows(WritableStreamDefaultWriter.prototype, "write");
trackInFlows(WritableStreamDefaultWriter.prototype, "close");
for (const { prototype } of [ReadableStream, WritableStream, TransformStream]) {
  defineHidden(prototype, cloneSelf, refuseClone);
  defineHidden(prototype, customInspect, inspectStream);
}

/** True if anything has read or cancelled `stream`. The standard has no public way to ask this. */
export function isDisturbed(stream: ReadableStream): boolean {
  return Reflect.get(stream, "_disturbed");
}

/** A source of bytes that is cheaper than a stream. It gives up each chunk, which is never empty. */
export interface ChunkSource {
  /** Gives `null` at the end. A call must wait until the previous call has settled. */
  read(): Promise<Uint8Array<ArrayBuffer> | null> | Uint8Array<ArrayBuffer> | null;
  cancel?(reason: unknown): unknown;
}

/** Returns a byte stream that reads from `source` only on demand. */
export function streamFrom(source: ChunkSource): ReadableStream {
  let isCancelled = false;
  return new ReadableStream({
    type: "bytes",
    async pull(controller) {
      const chunk = await source.read();
      if (isCancelled) return;
      if (chunk) return controller.enqueue(chunk);
      controller.close();
      controller.byobRequest?.respond(0);
    },
    async cancel(reason) {
      isCancelled = true;
      await source.cancel?.(reason);
    },
  });
}

/** Returns a stream of a copy of `bytes`, which is made on demand. */
export function streamOf(bytes: Uint8Array): ReadableStream {
  let isRead = bytes.length === 0;
  return streamFrom({
    read() {
      if (isRead) return null;
      isRead = true;
      return bytes.slice();
    },
  });
}
