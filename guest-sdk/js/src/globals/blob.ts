export { Blob, File } from "../web/blob.ts";
