// `readline.Interface`, as far as it splits a stream into lines.

import type { Readable } from "readable-stream/lib/stream.js";
import { EventEmitter, on } from "../events.ts";
import { StringDecoder } from "../string_decoder.ts";
import { unsupported } from "./errors.ts";

export const TERMINAL_REMEDY = "a script has no terminal, so ask for input with a gate";

export class Interface extends EventEmitter {
  readonly input: Readable;
  readonly prompt = unsupported("readline's prompt", TERMINAL_REMEDY);
  readonly question = unsupported("readline's question", TERMINAL_REMEDY);
  closed = false;
  readonly #decoder: { write(chunk: unknown): string; end(): string } = Reflect.construct(StringDecoder, []);
  #partialLine = "";
  /** True if the last chunk ended in "\r", whose "\n" may start the next chunk. */
  #isAfterReturn = false;

  constructor(source: Readable | { input: Readable }) {
    super();
    this.input = "input" in source ? source.input : source;
    const listeners = Object.entries({
      data: (chunk: unknown) => this.#read(this.#decoder.write(chunk)),
      error: (error: unknown) => this.emit("error", error),
      end: () => {
        const last = this.#partialLine + this.#decoder.end();
        if (last) this.emit("line", last);
        this.close();
      },
    });
    for (const [name, listener] of listeners) {
      this.input.on(name, listener);
      this.once("close", () => this.input.removeListener(name, listener));
    }
    this.resume();
  }

  #read(text: string): void {
    if (!text) return;
    const start = this.#isAfterReturn && text.startsWith("\n") ? 1 : 0;
    const lines = text.slice(start).split(/\r\n|[\r\n]/);
    this.#isAfterReturn = text.endsWith("\r");
    lines[0] = this.#partialLine + lines[0];
    this.#partialLine = lines.pop()!;
    for (const line of lines) this.emit("line", line);
  }

  pause(): this {
    this.input.pause();
    return this;
  }

  resume(): this {
    this.input.resume();
    return this;
  }

  close(): void {
    if (this.closed) return;
    this.closed = true;
    this.pause().emit("close");
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<unknown> {
    if (this.closed) return;
    for await (const [line] of on(this, "line", { close: ["close"] })) yield line;
  }
}

export function createInterface(source: Readable | { input: Readable }): Interface {
  return new Interface(source);
}
