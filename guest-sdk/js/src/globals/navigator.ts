// `navigator`. Its values are fixed, so that a replay does not depend on the host.

import { checkInternal, defineInterface, internal } from "../web/idl.ts";

export class Navigator {
  constructor(key: unknown = undefined) {
    checkInternal(key);
  }

  get userAgent(): string {
    return "Loom";
  }

  get hardwareConcurrency(): number {
    return 1;
  }

  get language(): string {
    return "en-US";
  }

  get languages(): string[] {
    return ["en-US"];
  }
}
defineInterface(Navigator);

export const navigator = new Navigator(internal);
