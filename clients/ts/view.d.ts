// The types of `loom-client/view`. Importing that module defines the element `<loom-view>`.

import type { LoomView } from "./build/view/loom-view.js";

export * from "./build/view/loom-view.js";

declare global {
  interface HTMLElementTagNameMap {
    "loom-view": LoomView;
  }
}
