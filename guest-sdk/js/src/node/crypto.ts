// `node:crypto`.

import * as members from "../crypto/node/index.ts";

export * from "../crypto/node/index.ts";
export default { ...members };
