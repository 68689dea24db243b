// `node:module`, through which an ES module can use `require`.

import { createRequire } from "../commonjs.ts";

export { createRequire };
export default { createRequire };
