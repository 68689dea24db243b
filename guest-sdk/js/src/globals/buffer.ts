export { Buffer } from "../node/internal/buffer.ts";
