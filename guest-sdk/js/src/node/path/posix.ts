// `node:path/posix`.

import { posix, win32 } from "../internal/paths.ts";

export { posix, win32 };
export const { basename, delimiter, dirname, extname, format, isAbsolute, join, matchesGlob } = posix;
export const { normalize, parse, relative, resolve, sep, toNamespacedPath } = posix;
export default posix;
