// `process.stdout` and `process.stderr`, which print to the same place as the console.

import { nextTick } from "./next-tick.ts";
import { SmallEmitter } from "./small-emitter.ts";

export class Output extends SmallEmitter {
  readonly fd: number;
  readonly writable = true;
  readonly isTTY = false;
  /** The text after the last line break. The host prints whole lines, so this waits for the next tick. */
  #partialLine = "";

  constructor(fd: number) {
    super();
    this.fd = fd;
  }

  write(chunk: string | Uint8Array, ...rest: unknown[]): boolean {
    const text = typeof chunk === "string" ? chunk : __loom.decodeText(chunk, false).text;
    const end = text.lastIndexOf("\n");
    if (end !== -1) {
      __loom.print(this.#partialLine + text.slice(0, end));
      this.#partialLine = "";
    }
    this.#partialLine += text.slice(end + 1);
    if (this.#partialLine) nextTick(() => this.#flush());
    const done = rest.at(-1);
    if (typeof done === "function") nextTick(() => done());
    return true;
  }

  end(chunk?: string | Uint8Array): this {
    if (chunk) this.write(chunk);
    return this;
  }

  #flush(): void {
    if (this.#partialLine) this.write("\n");
  }
}
