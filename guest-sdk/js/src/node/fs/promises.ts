// `node:fs/promises`.

import * as fileConstants from "unenv/node/internal/fs/constants";
import { unsupportedError } from "../internal/errors.ts";
import { defaultExport } from "../internal/exports.ts";
import * as files from "../internal/files.ts";
import * as namespace from "./promises.ts";

function promising<Values extends unknown[], T>(
  call: (...values: Values) => T,
): (...values: Values) => Promise<T> {
  return async (...values) => call(...values);
}

/** In this object, every name is a function that rejects. */
const rejecting: Record<string, () => Promise<never>> = new Proxy(
  {},
  {
    get: (_, name: string) => () =>
      Promise.reject(unsupportedError(`fs.promises.${name}`, files.FILES_REMEDY)),
  },
);

export const constants = { ...fileConstants };
export const access = promising(files.accessSync);
export const copyFile = promising(files.copyFileSync);
export const readFile = promising(files.readFileSync);
export const readdir = promising(files.readdirSync);
export const writeFile = promising(files.writeFileSync);
export const { appendFile, chmod, chown, cp, glob, lchmod, lchown, link, lstat, lutimes, mkdir } = rejecting;
export const { mkdtemp, open, opendir, readlink, realpath, rename, rm, rmdir, stat, statfs } = rejecting;
export const { symlink, truncate, unlink, utimes, watch } = rejecting;

export default defaultExport(namespace);
