// Reads and writes whole files in a tool's `dirs`, for `node:fs` and `node:fs/promises`.

import { bytesOf } from "../../web/text.ts";
import { Buffer, asBuffer } from "./buffer.ts";
import { getEncoding } from "./encodings.ts";
import { invalidType, unsupportedError } from "./errors.ts";

export type Path = string | Uint8Array | { protocol: string; pathname: string };
export type Options = string | null | { encoding?: string | null; [name: string]: unknown };

export const FILES_REMEDY = "a tool can only read, write and list whole files in its `dirs`";

/** Maps WASI's error numbers to Node's codes. */
const ERROR_CODES: Record<string, string> = {
  2: "EACCES",
  31: "EISDIR",
  44: "ENOENT",
  51: "ENOSPC",
  54: "ENOTDIR",
  63: "EPERM",
  69: "EROFS",
};

function toPath(path: Path): string {
  if (typeof path === "string") return path;
  if (path instanceof Uint8Array) return Buffer.from(path).toString();
  if (path?.protocol === "file:") return decodeURIComponent(path.pathname);
  throw invalidType("path", "a string, a Buffer or a file: URL", path);
}

/** Calls a native function, and gives its error the `code` that Node would. */
function withPath<T>(given: Path, call: (path: string) => T): T {
  const path = toPath(given);
  try {
    return call(path);
  } catch (error) {
    const { message } = error as Error;
    const code = ERROR_CODES[/\(os error (\d+)\);/.exec(message)?.[1] ?? ""] ?? "EIO";
    throw Object.assign(new Error(`${code}: ${message}`), { code, path });
  }
}

/** Returns the encoding in `options`. Throws if one of `unsupported` is set, or `flag` is not the default. */
function checkOptions(
  options: Options | undefined,
  flag: string,
  ...unsupported: string[]
): string | undefined {
  if (typeof options === "string") return options;
  const name = unsupported.find((key) => options?.[key]);
  if (name) throw unsupportedError(`The option \`${name}\` of fs`, FILES_REMEDY);
  const given = options?.flag ?? options?.flags ?? flag;
  if (given !== flag) throw unsupportedError(`The flag "${given}" of fs`, FILES_REMEDY);
  return options?.encoding ?? undefined;
}

export function readFileSync(path: Path, options?: Options): Buffer | string {
  const encoding = checkOptions(options, "r");
  const bytes = withPath(path, __loom.readFile);
  return encoding ? getEncoding(encoding).toText(bytes) : asBuffer(bytes);
}

export function writeFileSync(path: Path, data: string | ArrayBufferView, options?: Options): void {
  const encoding = getEncoding(checkOptions(options, "w", "start", "fd"));
  if (typeof data !== "string" && !ArrayBuffer.isView(data))
    throw invalidType("data", "a string or bytes", data);
  const bytes = typeof data === "string" ? encoding.toBytes(data) : bytesOf(data as BufferSource);
  withPath(path, (name) => __loom.writeFile(name, bytes));
}

export function readdirSync(path: Path, options?: Options): string[] {
  checkOptions(options, "r", "recursive", "withFileTypes");
  return withPath(path, __loom.readDir).toSorted();
}

export function existsSync(path: Path): boolean {
  try {
    readdirSync(path);
    return true;
  } catch (error) {
    // A path that goes through a file gives the same code as the file itself.
    return (error as { code: string }).code === "ENOTDIR" && isInParent(toPath(path));
  }
}

function isInParent(path: string): boolean {
  const nameStart = path.lastIndexOf("/") + 1;
  try {
    return __loom.readDir(path.slice(0, nameStart) || ".").includes(path.slice(nameStart));
  } catch {
    return false;
  }
}

export function accessSync(path: Path, mode = 0): void {
  const READABLE = 4;
  if (mode & ~READABLE) throw unsupportedError("Testing for the right to write or execute", FILES_REMEDY);
  // Reading a path that does not exist throws the right error.
  if (!existsSync(path)) readFileSync(path);
}

export function copyFileSync(source: Path, target: Path, mode = 0): void {
  if (mode) throw unsupportedError("The `mode` of fs.copyFile", FILES_REMEDY);
  writeFileSync(target, readFileSync(source));
}
