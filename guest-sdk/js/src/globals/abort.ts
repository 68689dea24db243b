export { AbortController, AbortSignal } from "../web/abort.ts";
