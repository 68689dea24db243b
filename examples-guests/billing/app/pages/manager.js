import { element, poll } from "./common.js";

const view = /** @type {import("loom-client/view").LoomView} */ (document.querySelector("loom-view"));

await poll("/revenue", (frame) => {
  element("status").textContent = "";
  view.frame = frame;
});
