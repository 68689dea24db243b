// `node:stream`, from the npm package `readable-stream`, which is Node's own code.

import stream, { type Done, type Readable as ReadableType } from "readable-stream/lib/stream.js";
import * as adapters from "./internal/web-adapters.ts";

type Library = typeof import("readable-stream/lib/stream.js");

export const { Duplex, Readable, Stream, Writable, finished } = stream as unknown as Library;
export const { PassThrough, Transform, addAbortSignal, compose, destroy, pipeline, promises } = stream;
export const { isDestroyed, isDisturbed, isErrored, isReadable, isWritable } = stream;
export const { getDefaultHighWaterMark, setDefaultHighWaterMark } = stream;

Object.assign(Readable, { fromWeb: adapters.readableFromWeb, toWeb: adapters.readableToWeb });
Object.assign(Writable, { fromWeb: adapters.writableFromWeb, toWeb: adapters.writableToWeb });
Object.assign(Duplex, { fromWeb: adapters.duplexFromWeb, toWeb: adapters.duplexToWeb });

/** Returns two streams. What is written to one can be read from the other. */
export function duplexPair(options?: object): ReadableType[] {
  /** The callback of each side's last write, which waits until the other side wants more. */
  const waitingWrites: (Done | undefined)[] = [];
  const sides: ReadableType[] = [0, 1].map((side) => {
    const other = 1 - side;
    return new Duplex({
      ...options,
      read() {
        const done = waitingWrites[other];
        waitingWrites[other] = undefined;
        done?.();
      },
      write(chunk: unknown, _encoding: string, done: Done) {
        if (sides[other].push(chunk)) done();
        else waitingWrites[side] = done;
      },
      final(done: Done) {
        sides[other].push(null);
        done();
      },
    });
  });
  return sides;
}

export default Object.assign(stream, { duplexPair });
