// `node:process`, which is also the global `process`.

import { env } from "../environment.ts";

export { env };
export default { env };
