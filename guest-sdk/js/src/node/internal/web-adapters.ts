// Converts between Node's streams and the web's. The npm package `readable-stream` leaves this out.

import stream, { type Done, type Readable, type Writable } from "readable-stream/lib/stream.js";
import { abortError } from "./errors.ts";

type Pair = { readable: ReadableStream; writable: WritableStream };

function settle(promise: Promise<unknown>, done: Done): void {
  promise.then(() => done(), done);
}

/** Returns the options that make a stream of Node read from `source`. */
function readingOptions(source: ReadableStream) {
  const reader = source.getReader();
  return {
    read(this: Readable): void {
      reader.read().then(
        ({ done, value }) => this.push(done ? null : value),
        (error) => this.destroy(error),
      );
    },
    destroy(error: unknown, done: Done): void {
      const finish = (): void => done(error);
      reader.cancel(error).then(finish, finish);
    },
  };
}

/** Returns the options that make a stream of Node write to `sink`. */
function writingOptions(sink: WritableStream) {
  const writer = sink.getWriter();
  return {
    write: (chunk: unknown, _encoding: string, done: Done): void => settle(writer.write(chunk), done),
    final: (done: Done): void => settle(writer.close(), done),
    destroy(error: unknown, done: Done): void {
      const finish = (): void => done(error);
      (error ? writer.abort(error) : writer.close()).then(finish, finish);
    },
  };
}

export function readableFromWeb(source: ReadableStream, options?: object): Readable {
  return new stream.Readable({ ...options, ...readingOptions(source) });
}

export function writableFromWeb(sink: WritableStream, options?: object): Writable {
  return new stream.Writable({ ...options, ...writingOptions(sink) });
}

export function duplexFromWeb({ readable, writable }: Pair, options?: object): Readable & Writable {
  const reading = readingOptions(readable);
  const writing = writingOptions(writable);
  const destroy = (error: unknown, done: Done): void =>
    reading.destroy(error, () => writing.destroy(error, done));
  return new stream.Duplex({ allowHalfOpen: false, ...options, ...reading, ...writing, destroy });
}

export function readableToWeb(source: Readable, options?: { strategy?: QueuingStrategy }): ReadableStream {
  let isCancelled = false;
  const size = (chunk: ArrayLike<unknown>): number => (source.readableObjectMode ? 1 : chunk.length);
  const underlying: UnderlyingDefaultSource = {
    start(controller) {
      source.pause();
      source.on("data", (chunk) => {
        if (isCancelled) return;
        controller.enqueue(
          chunk instanceof Uint8Array && !source.readableObjectMode ? new Uint8Array(chunk) : chunk,
        );
        if (controller.desiredSize! <= 0) source.pause();
      });
      stream.finished(source, { writable: false }, (error: unknown) => {
        if (isCancelled) return;
        if (error) controller.error(error);
        else controller.close();
      });
    },
    pull: () => void source.resume(),
    cancel(reason) {
      isCancelled = true;
      source.destroy(reason ?? abortError());
    },
  };
  return new ReadableStream(
    underlying,
    options?.strategy ?? { highWaterMark: source.readableHighWaterMark, size },
  );
}

export function writableToWeb(sink: Writable): WritableStream {
  return new WritableStream({
    start(controller) {
      stream.finished(sink, { readable: false }, (error: unknown) => error && controller.error(error));
    },
    write: (chunk) =>
      new Promise((resolve, reject) => {
        // A transform calls back only once its output is read, so this waits only if the buffer is full.
        if (sink.write(chunk, (error) => (error ? reject(error) : resolve()))) resolve();
      }),
    close: () => stream.promises.finished(sink.end(), { readable: false }),
    abort: (reason) => void sink.destroy(reason ?? abortError()),
  });
}

export function duplexToWeb(duplex: Readable & Writable): Pair {
  return { readable: readableToWeb(duplex), writable: writableToWeb(duplex) };
}
