// `node:path/win32`.

import { posix, win32 } from "../internal/paths.ts";

export { posix, win32 };
export const { basename, delimiter, dirname, extname, format, isAbsolute, join, matchesGlob } = win32;
export const { normalize, parse, relative, resolve, sep, toNamespacedPath } = win32;
export default win32;
