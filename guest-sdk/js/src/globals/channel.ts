// `MessageChannel`, `MessagePort` and `MessageEvent`. Both ports of a channel are in the same flow or tool.

import { immediates } from "../immediates.ts";
import { cloneValue, toTransferList } from "../web/clone.ts";
import { EventTarget, defineHandler, dispatch } from "../web/event-target.ts";
import { Event } from "../web/event.ts";
import {
  checkInternal,
  defineInterface,
  internal,
  isTransferable,
  requireArguments,
  toList,
  toOptions,
} from "../web/idl.ts";

interface MessageInit extends EventInit {
  data?: unknown;
  origin?: string;
  lastEventId?: string;
  source?: MessagePort | null;
  ports?: readonly MessagePort[];
}

export class MessageEvent extends Event {
  readonly #init: Required<Omit<MessageInit, keyof EventInit>>;

  constructor(type: string, init: MessageInit | undefined = undefined) {
    requireArguments(arguments.length, 1);
    super(type, init);
    const { data = null, lastEventId = "", origin = "", ports = [], source = null } = toOptions(init);
    const portList = Object.freeze(toList("`ports`", ports));
    this.#init = { data, origin: `${origin}`, lastEventId: `${lastEventId}`, source, ports: portList };
  }

  get data(): unknown {
    return this.#init.data;
  }

  get origin(): string {
    return this.#init.origin;
  }

  get lastEventId(): string {
    return this.#init.lastEventId;
  }

  get source(): MessagePort | null {
    return this.#init.source;
  }

  get ports(): readonly MessagePort[] {
    return this.#init.ports;
  }
}
defineInterface(MessageEvent);

let entangle: (first: MessagePort, second: MessagePort) => void;

export class MessagePort extends EventTarget {
  static {
    entangle = (first, second) => {
      first.#other = second;
      second.#other = first;
    };
  }

  /** `undefined` once either port is closed. */
  #other: MessagePort | undefined;
  /** The messages that arrived before `start`. It is `undefined` once the port has started. */
  #held: MessageInit[] | undefined = [];
  #isClosed = false;

  constructor(key: unknown = undefined) {
    checkInternal(key);
    super();
  }

  get [isTransferable](): boolean {
    return !this.#isClosed;
  }

  postMessage(message: unknown, options: Iterable<object> | StructuredSerializeOptions = {}): void {
    requireArguments(arguments.length, 1);
    const transfer = toTransferList(options && Symbol.iterator in options ? { transfer: options } : options);
    if (transfer.includes(this)) throw new DOMException("a port cannot transfer itself", "DataCloneError");
    const data = cloneValue(message, transfer);
    const ports = transfer.filter((item) => item instanceof MessagePort);
    if (this.#other) this.#other.#receive({ data, ports });
  }

  #receive(message: MessageInit): void {
    if (this.#held) this.#held.push(message);
    else immediates.add(() => this.#isClosed || dispatch(this, new MessageEvent("message", message)));
  }

  start(): void {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const message of held) this.#receive(message);
  }

  close(): void {
    const other = this.#other;
    this.#isClosed = true;
    this.#other = undefined;
    if (!other) return;
    other.#other = undefined;
    immediates.add(() => dispatch(other, new Event("close")));
  }

  // Node has these two methods. They change nothing here, because a port never keeps a flow or tool running.
  ref(): void {}

  unref(): void {}
}
defineHandler(MessagePort.prototype, "message", (port) => port.start());
defineHandler(MessagePort.prototype, "messageerror");
defineHandler(MessagePort.prototype, "close");
defineInterface(MessagePort);

export class MessageChannel {
  readonly #port1 = new MessagePort(internal);
  readonly #port2 = new MessagePort(internal);

  constructor() {
    entangle(this.#port1, this.#port2);
  }

  get port1(): MessagePort {
    return this.#port1;
  }

  get port2(): MessagePort {
    return this.#port2;
  }
}
defineInterface(MessageChannel);
