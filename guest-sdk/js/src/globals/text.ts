export { TextDecoder, TextEncoder } from "../web/text.ts";
