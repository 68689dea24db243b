// `TextEncoderStream` and `TextDecoderStream`.

import { defineInterface } from "../web/idl.ts";
import { type ReadableStream, TransformStream, type WritableStream } from "../web/streams.ts";
import { TextDecoder, bytesOf } from "../web/text.ts";

export class TextEncoderStream {
  /** The first half of a surrogate pair, if the previous chunk ended with one. */
  #pending = "";
  readonly #transform: TransformStream<unknown, Uint8Array> = new TransformStream({
    transform: (chunk, controller) => {
      const text = `${this.#pending}${chunk}`;
      const isCut = (text.charCodeAt(text.length - 1) & 0xfc00) === 0xd800;
      const whole = isCut ? text.slice(0, -1) : text;
      this.#pending = text.slice(whole.length);
      if (whole) controller.enqueue(__loom.encodeText(whole));
    },
    flush: (controller) => {
      if (this.#pending) controller.enqueue(__loom.encodeText(this.#pending));
    },
  });

  get encoding(): string {
    return "utf-8";
  }

  get readable(): ReadableStream {
    return this.#transform.readable;
  }

  get writable(): WritableStream<unknown> {
    return this.#transform.writable;
  }
}
defineInterface(TextEncoderStream);

export class TextDecoderStream {
  readonly #decoder: TextDecoder;
  readonly #transform: TransformStream<BufferSource, string>;

  constructor(label: unknown = "utf-8", options?: TextDecoderOptions) {
    const decoder = new TextDecoder(label, options);
    this.#decoder = decoder;
    this.#transform = new TransformStream({
      transform(chunk, controller) {
        const text = decoder.decode(bytesOf(chunk) as BufferSource, { stream: true });
        if (text) controller.enqueue(text);
      },
      flush(controller) {
        const text = decoder.decode();
        if (text) controller.enqueue(text);
      },
    });
  }

  get encoding(): string {
    return this.#decoder.encoding;
  }

  get fatal(): boolean {
    return this.#decoder.fatal;
  }

  get ignoreBOM(): boolean {
    return this.#decoder.ignoreBOM;
  }

  get readable(): ReadableStream<string> {
    return this.#transform.readable;
  }

  get writable(): WritableStream<BufferSource> {
    return this.#transform.writable;
  }
}
defineInterface(TextDecoderStream);
