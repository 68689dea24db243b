// `node:punycode`, from the npm package that Node itself includes.

import punycode from "punycode/punycode.js";

export const { decode, encode, toASCII, toUnicode, ucs2, version } = punycode;
export default punycode;
