// Types for the parts of npm packages that Node's modules use. The packages' own types need `@types/node`,
// which would also declare Node's globals for the examples.

declare module "events/events.js" {
  export type Listener = (...values: any[]) => unknown;
  export type EventName = string | symbol;

  export default class EventEmitter {
    static defaultMaxListeners: number;
    static init(this: EventEmitter): void;
    static listenerCount(emitter: EventEmitter, name: EventName): number;
    constructor(options?: { captureRejections?: boolean });
    on(name: EventName, listener: Listener): this;
    once(name: EventName, listener: Listener): this;
    removeListener(name: EventName, listener: Listener): this;
    emit(name: EventName, ...values: unknown[]): boolean;
    listeners(name: EventName): Listener[];
    rawListeners(name: EventName): Listener[];
    listenerCount(name: EventName): number;
    getMaxListeners(): number;
    setMaxListeners(count: number): this;
  }
}

declare module "readable-stream/lib/stream.js" {
  import EventEmitter from "events/events.js";

  export type Done = (error?: unknown) => void;

  export class Stream extends EventEmitter {
    constructor(options?: object);
    destroyed: boolean;
    destroy(error?: unknown): this;
    _destroy(error: unknown, done: Done): void;
  }
  export class Readable extends Stream {
    static from(source: Iterable<unknown> | AsyncIterable<unknown>, options?: object): Readable;
    readableEnded: boolean;
    readableObjectMode: boolean;
    readableHighWaterMark: number;
    push(chunk: unknown): boolean;
    pause(): this;
    resume(): this;
    _read(): void;
    [Symbol.asyncIterator](): AsyncIterator<Uint8Array | string>;
  }
  export class Writable extends Stream {
    writableEnded: boolean;
    write(chunk: unknown, done?: Done): boolean;
    end(): this;
    _write(chunk: Uint8Array, encoding: string, done: Done): void;
    _final(done: Done): void;
  }
  export const Duplex: new (options?: object) => Readable & Writable;
  export function finished(stream: Stream, options: object, done: Done): () => void;

  const stream: typeof Stream & Record<string, any>;
  export default stream;
}

declare module "path-browserify" {
  export interface ParsedPath {
    root: string;
    dir: string;
    base: string;
    ext: string;
    name: string;
  }
  const path: {
    basename(path: string, suffix?: string): string;
    dirname(path: string): string;
    extname(path: string): string;
    isAbsolute(path: string): boolean;
    join(...paths: string[]): string;
    normalize(path: string): string;
    parse(path: string): ParsedPath;
    relative(from: string, to: string): string;
    resolve(...paths: string[]): string;
  };
  export default path;
}

declare module "node-inspect-extracted" {
  export const inspect: ((value: unknown, options?: object) => string) & {
    colors: Record<string, [number, number]>;
  };
  export function format(...values: unknown[]): string;
  export function formatWithOptions(options: object, ...values: unknown[]): string;
  export function stripVTControlCharacters(text: string): string;
}

declare module "punycode/punycode.js";
declare module "unenv/node/constants";
declare module "unenv/node/internal/dns/constants";
declare module "unenv/node/internal/fs/constants";
declare module "unenv/node/internal/http/constants";
declare module "unenv/node/internal/http2/constants";
declare module "unenv/node/internal/os/constants";
declare module "unenv/node/internal/tls/constants";
declare module "unenv/node/querystring";
declare module "unenv/node/url";
