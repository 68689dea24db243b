// `node:querystring`, from the npm package `unenv`, which has a port of Node's own code.

import querystring from "unenv/node/querystring";
// The port reads the global `Buffer` through `globalThis`, where the bundler does not look for it.
import "../globals/buffer.ts";

export const { decode, encode, escape, parse, stringify, unescape, unescapeBuffer } = querystring;
export default querystring;
