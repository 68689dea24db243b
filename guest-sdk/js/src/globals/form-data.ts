export { FormData } from "../web/form-data.ts";
