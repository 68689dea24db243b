export { Headers } from "../web/headers.ts";
