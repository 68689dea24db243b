export { fetch } from "../web/fetch.ts";
