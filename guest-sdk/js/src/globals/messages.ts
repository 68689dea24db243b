export { Request } from "../web/request.ts";
export { Response } from "../web/response.ts";
