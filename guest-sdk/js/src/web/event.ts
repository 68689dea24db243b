// `Event` and `ErrorEvent`, which are the events that every event target needs.

import { defineInterface, requireArguments, toOptions } from "./idl.ts";

const PHASES = { NONE: 0, CAPTURING_PHASE: 1, AT_TARGET: 2, BUBBLING_PHASE: 3 };

/** The part of an event that changes. */
interface EventState {
  type: string;
  bubbles: boolean;
  cancelable: boolean;
  target: object | null;
  /** `null` unless the event is being dispatched. */
  currentTarget: object | null;
  isTrusted?: boolean;
  isCancelled?: boolean;
  isStopped?: boolean;
  isStoppedImmediately?: boolean;
  isInPassiveListener?: boolean;
}

export let stateOf: (event: Event) => EventState;

export class Event {
  static {
    stateOf = (event) => event.#state;
  }

  readonly #state: EventState;
  readonly #composed: boolean;
  readonly #timeStamp = performance.now();

  constructor(type: string, init: EventInit | undefined = undefined) {
    requireArguments(arguments.length, 1);
    const name = `${type}`;
    const { bubbles, cancelable, composed } = toOptions(init);
    this.#composed = Boolean(composed);
    this.#state = {
      type: name,
      bubbles: Boolean(bubbles),
      cancelable: Boolean(cancelable),
      target: null,
      currentTarget: null,
    };
  }

  get type(): string {
    return this.#state.type;
  }

  get target(): object | null {
    return this.#state.target;
  }

  get srcElement(): object | null {
    return this.#state.target;
  }

  get currentTarget(): object | null {
    return this.#state.currentTarget;
  }

  get eventPhase(): number {
    return this.#state.currentTarget ? PHASES.AT_TARGET : PHASES.NONE;
  }

  get bubbles(): boolean {
    return this.#state.bubbles;
  }

  get cancelable(): boolean {
    return this.#state.cancelable;
  }

  get composed(): boolean {
    return this.#composed;
  }

  get isTrusted(): boolean {
    return this.#state.isTrusted === true;
  }

  get timeStamp(): number {
    return this.#timeStamp;
  }

  get defaultPrevented(): boolean {
    return this.#state.isCancelled === true;
  }

  get returnValue(): boolean {
    return !this.#state.isCancelled;
  }

  set returnValue(value: boolean) {
    if (!value) this.preventDefault();
  }

  get cancelBubble(): boolean {
    return this.#state.isStopped === true;
  }

  set cancelBubble(value: boolean) {
    if (value) this.#state.isStopped = true;
  }

  composedPath(): object[] {
    return this.#state.currentTarget ? [this.#state.currentTarget] : [];
  }

  preventDefault(): void {
    if (this.#state.cancelable && !this.#state.isInPassiveListener) this.#state.isCancelled = true;
  }

  stopPropagation(): void {
    this.#state.isStopped = true;
  }

  stopImmediatePropagation(): void {
    this.#state.isStopped = true;
    this.#state.isStoppedImmediately = true;
  }

  initEvent(type: string, bubbles = false, cancelable = false): void {
    requireArguments(arguments.length, 1);
    if (this.#state.currentTarget) return;
    const flags = { isTrusted: false, isCancelled: false, isStopped: false, isStoppedImmediately: false };
    const fields = { type: `${type}`, bubbles: Boolean(bubbles), cancelable: Boolean(cancelable) };
    Object.assign(this.#state, flags, fields, { target: null });
  }
}
defineInterface(Event);
for (const [name, value] of Object.entries(PHASES)) {
  Object.defineProperty(Event, name, { value, enumerable: true });
  Object.defineProperty(Event.prototype, name, { value, enumerable: true });
}

export class ErrorEvent extends Event {
  readonly #init: Required<Omit<ErrorEventInit, keyof EventInit>>;

  constructor(type: string, init: ErrorEventInit | undefined = undefined) {
    requireArguments(arguments.length, 1);
    super(type, init);
    const { colno = 0, error, filename = "", lineno = 0, message = "" } = toOptions(init);
    this.#init = {
      message: `${message}`,
      filename: `${filename}`,
      lineno: lineno >>> 0,
      colno: colno >>> 0,
      error,
    };
  }

  get message(): string {
    return this.#init.message;
  }

  get filename(): string {
    return this.#init.filename;
  }

  get lineno(): number {
    return this.#init.lineno;
  }

  get colno(): number {
    return this.#init.colno;
  }

  get error(): unknown {
    return this.#init.error;
  }
}
defineInterface(ErrorEvent);
