// `node:fs`. A tool can read, write and list whole files in its `dirs`. The other functions throw.

import * as namespace from "./fs.ts";
import { constants } from "./fs/promises.ts";
import type { AnyFunction } from "./internal/async-resource.ts";
import { Buffer } from "./internal/buffer.ts";
import { checkFunction } from "./internal/errors.ts";
import { defaultExport, unsupportedExports } from "./internal/exports.ts";
import * as files from "./internal/files.ts";
import { nextTick } from "./internal/next-tick.ts";
import { Readable, Writable } from "./stream.ts";

type Path = files.Path;
type Options = files.Options;
type ReadOptions = { start?: number; end?: number; encoding?: string };

const missing = unsupportedExports("fs", files.FILES_REMEDY);

/** Returns the form of `call` that takes a callback as its last argument. */
function withCallback(call: AnyFunction): AnyFunction {
  return (...values) => {
    const callback = values.pop();
    checkFunction("callback", callback);
    try {
      const result = call(...values);
      nextTick(callback, null, result);
    } catch (error) {
      nextTick(callback, error);
    }
  };
}

export { constants, default as promises } from "./fs/promises.ts";
export const { F_OK, R_OK, W_OK, X_OK } = constants;
export const { accessSync, copyFileSync, existsSync, readFileSync, readdirSync, writeFileSync } = files;
export const access = withCallback(accessSync);
export const copyFile = withCallback(copyFileSync);
export const readFile = withCallback(readFileSync);
export const readdir = withCallback(readdirSync);
export const writeFile = withCallback(writeFileSync);

export function exists(path: Path, callback: (exists: boolean) => void): void {
  nextTick(callback, existsSync(path));
}
Object.defineProperty(exists, Symbol.for("nodejs.util.promisify.custom"), {
  value: async (path: Path) => existsSync(path),
});

export function createReadStream(path: Path, options?: string | ReadOptions): object {
  const {
    start = 0,
    end = Infinity,
    encoding,
  } = typeof options === "string" ? { encoding: options } : (options ?? {});
  const stream = new Readable({
    encoding,
    read(this: { push(chunk: unknown): void }) {
      this.push((readFileSync(path) as Uint8Array).subarray(start, end + 1));
      this.push(null);
    },
  });
  return Object.assign(stream, { path });
}

/** The stream writes the file when it ends. */
export function createWriteStream(path: Path, options?: Options): object {
  const chunks: Uint8Array[] = [];
  const stream = new Writable({
    defaultEncoding: typeof options === "string" ? options : options?.encoding,
    write(chunk: Uint8Array, _encoding: string, done: () => void) {
      chunks.push(new Uint8Array(chunk));
      done();
    },
    final: (done: () => void) => writeFile(path, Buffer.concat(chunks), options, done),
  });
  return Object.assign(stream, { path });
}

export const { Dir, Dirent, FileReadStream, FileWriteStream, ReadStream, Stats, WriteStream } = missing;
export const { appendFile, appendFileSync, chmod, chmodSync, chown, chownSync, close, closeSync } = missing;
export const { cp, cpSync, fchmod, fchmodSync, fchown, fchownSync, fdatasync, fdatasyncSync } = missing;
export const { fstat, fstatSync, fsync, fsyncSync, ftruncate, ftruncateSync, futimes, futimesSync } = missing;
export const { glob, globSync, lchmod, lchmodSync, lchown, lchownSync, link, linkSync, lstat } = missing;
export const { lstatSync, lutimes, lutimesSync, mkdir, mkdirSync, mkdtemp, mkdtempSync, open } = missing;
export const { openAsBlob, openSync, opendir, opendirSync, read, readSync, readlink, readlinkSync } = missing;
export const { readv, readvSync, realpath, realpathSync, rename, renameSync, rm, rmSync, rmdir } = missing;
export const { rmdirSync, stat, statSync, statfs, statfsSync, symlink, symlinkSync, truncate } = missing;
export const { truncateSync, unlink, unlinkSync, unwatchFile, utimes, utimesSync, watch } = missing;
export const { watchFile, write, writeSync, writev, writevSync } = missing;

export default defaultExport(namespace);
