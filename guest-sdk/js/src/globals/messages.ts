export { Headers, Request, Response } from "../web/messages.ts";
