export { structuredClone } from "../web/clone.ts";
