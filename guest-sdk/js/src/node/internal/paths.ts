// The two kinds of paths. POSIX paths come from the npm package `path-browserify`, which is Node's own code.
// A Windows path is split into its root and the rest, and the rest is treated as a POSIX path.

import library, { type ParsedPath } from "path-browserify";
import { checkString, invalidType, unsupported } from "./errors.ts";

/** Matches a UNC share or a drive, and then the separator that makes a path absolute. */
const WINDOWS_ROOT = /^([\\/]{2}[^\\/]+[\\/]+[^\\/]+|[a-z]:)?([\\/]?)/i;

const matchesGlob = unsupported("path.matchesGlob", "use an npm package such as picomatch");

function formatWith(separator: string, parts: Partial<ParsedPath>): string {
  if (Object(parts) !== parts) throw invalidType("pathObject", "of type object", parts);
  const dir = parts.dir || parts.root;
  const base = parts.base || (parts.name ?? "") + (parts.ext?.replace(/^(?=[^.])/, ".") ?? "");
  if (!dir) return base;
  return dir === parts.root ? dir + base : dir + separator + base;
}

export const posix = {
  ...library,
  sep: "/",
  delimiter: ":",
  format: (parts: Partial<ParsedPath>): string => formatWith("/", parts),
  toNamespacedPath: (path: string): string => path,
  matchesGlob,
};

interface WindowsPath {
  /** The root as it was written, and its drive or share with backslashes. */
  root: string;
  device: string;
  isAbsolute: boolean;
  /** What follows the root, with forward slashes. */
  rest: string;
}

function split(path: string): WindowsPath {
  checkString("path", path);
  const [root, device = "", separator] = WINDOWS_ROOT.exec(path)!;
  return {
    root,
    device: device.replace(/(?<=.)[\\/]+(?=[^\\/])|\//g, "\\"),
    isAbsolute: separator !== "" || device.length > 2,
    rest: path.slice(root.length).replaceAll("\\", "/"),
  };
}

function withBackslashes(path: string): string {
  return path.replaceAll("/", "\\");
}

function normalize(path: string): string {
  const { device, isAbsolute, rest } = split(path);
  return device + withBackslashes(library.normalize(isAbsolute ? `/${rest}` : rest));
}

function resolve(...paths: string[]): string {
  const parts = paths.map(split);
  const device = parts.findLast((part) => part.device)?.device ?? "";
  const onDevice = parts.filter((part) => !part.device || part.device.toLowerCase() === device.toLowerCase());
  const rests = onDevice.map(({ isAbsolute, rest }) => (isAbsolute ? `/${rest}` : rest));
  return device + withBackslashes(library.resolve("/", ...rests));
}

function relative(from: string, to: string): string {
  const target = resolve(to);
  const start = split(resolve(from).toLowerCase());
  const end = split(target);
  if (start.device !== end.device.toLowerCase()) return target;
  const startNames = start.rest.split("/").filter(Boolean);
  const endNames = end.rest.split("/").filter(Boolean);
  let shared = 0;
  while (shared < startNames.length && startNames[shared] === endNames[shared]?.toLowerCase()) shared++;
  return [...startNames.slice(shared).fill(".."), ...endNames.slice(shared)].join("\\");
}

function parse(path: string): ParsedPath {
  const { root, rest } = split(path);
  const { dir, base, ext, name } = library.parse(rest);
  return { root, dir: path.slice(0, root.length + dir.length), base, ext, name };
}

export const win32: typeof posix = {
  sep: "\\",
  delimiter: ";",
  normalize,
  resolve,
  relative,
  parse,
  basename: (path, suffix) => library.basename(split(path).rest, suffix),
  dirname: (path) => parse(path).dir || ".",
  extname: (path) => library.extname(split(path).rest),
  format: (parts) => formatWith("\\", parts),
  isAbsolute: (path) => split(path).isAbsolute,
  join(...paths) {
    for (const path of paths) checkString("path", path);
    const joined = paths.filter(Boolean).join("\\");
    const startsWithShare = /^[\\/]{2}[^\\/]/.test(paths.find(Boolean) ?? "");
    return normalize(startsWithShare ? joined : joined.replace(/^[\\/]+/, "\\"));
  },
  toNamespacedPath(path) {
    const resolved = resolve(path);
    if (/^\\\\[^?.]/.test(resolved)) return `\\\\?\\UNC${resolved.slice(1)}`;
    return /^[a-z]:/i.test(resolved) ? `\\\\?\\${resolved}` : resolved;
  },
  matchesGlob,
};

Object.assign(posix, { posix, win32 });
Object.assign(win32, { posix, win32 });
