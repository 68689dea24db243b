// The event classes.

import { Event } from "../web/event.ts";
import { defineInterface, requireArguments, toOptions } from "../web/idl.ts";

export { EventTarget, reportError } from "../web/event-target.ts";
export { ErrorEvent, Event } from "../web/event.ts";

export class CustomEvent extends Event {
  readonly #detail: unknown;

  constructor(type: string, init: CustomEventInit | undefined = undefined) {
    requireArguments(arguments.length, 1);
    super(type, init);
    this.#detail = toOptions(init).detail ?? null;
  }

  get detail(): unknown {
    return this.#detail;
  }
}
defineInterface(CustomEvent);
