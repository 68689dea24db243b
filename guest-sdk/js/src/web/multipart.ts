// Writes and reads bodies of the type `multipart/form-data`.

import { fillRandom } from "../random.ts";
import { File, blobBytes } from "./blob.ts";
import { FormData } from "./form-data.ts";
import { concat, decodeUtf8 } from "./text.ts";

const CR = 13;
const LF = 10;
const DASH = 45;
/** One parameter of `Content-Disposition`. Browsers escape a quote as `%22`, and other clients with a backslash. */
const PARAMETER = /;\s*([^\s;=]+)\s*=\s*(?:"((?:\\"(?!\s*(?:;|$))|[^"])*)"|([^;]*))/g;

function withCrLf(text: string): string {
  return text.replace(/\r\n?|\n/g, "\r\n");
}

function escapeName(name: string): string {
  return name.replace(/["\r\n]/g, encodeURIComponent);
}

export function encodeMultipart(form: FormData): { bytes: Uint8Array; type: string } {
  const random = new Uint8Array(16);
  fillRandom(random);
  const boundary = `----formdata-${random.toHex()}`;
  const parts: (string | Uint8Array)[] = [];
  for (const [name, value] of form) {
    const start = `--${boundary}\r\nContent-Disposition: form-data; name="${escapeName(withCrLf(name))}"`;
    if (typeof value === "string") {
      parts.push(`${start}\r\n\r\n${withCrLf(value)}\r\n`);
    } else {
      const type = value.type || "application/octet-stream";
      const head = `${start}; filename="${escapeName(value.name)}"\r\nContent-Type: ${type}\r\n\r\n`;
      parts.push(head, blobBytes(value), "\r\n");
    }
  }
  parts.push(`--${boundary}--\r\n`);
  const bytes = concat(parts.map((part) => (typeof part === "string" ? __loom.encodeText(part) : part)));
  return { bytes, type: `multipart/form-data; boundary=${boundary}` };
}

function malformed(why: string): TypeError {
  return new TypeError(`the body is not valid multipart/form-data: ${why}`);
}

function hasAt(bytes: Uint8Array, position: number, wanted: Uint8Array): boolean {
  return wanted.every((byte, index) => bytes[position + index] === byte);
}

/** Returns the next position of `wanted`, and throws if there is none. */
function find(bytes: Uint8Array, wanted: Uint8Array, from: number): number {
  for (let at = bytes.indexOf(wanted[0], from); at !== -1; at = bytes.indexOf(wanted[0], at + 1)) {
    if (hasAt(bytes, at, wanted)) return at;
  }
  throw malformed("a boundary, or the end of a part's headers, is missing");
}

function parseDisposition(header: string): Map<string, string> {
  const parameters = new Map<string, string>();
  for (const [, name, quoted, bare] of header.matchAll(PARAMETER)) {
    const value = quoted?.replaceAll('\\"', '"').replace(/%(22|0D|0A)/gi, decodeURIComponent) ?? bare.trim();
    parameters.set(name.toLowerCase(), value);
  }
  const extended = /^utf-8'[^']*'(.*)/i.exec(parameters.get("filename*") ?? "");
  if (extended) parameters.set("filename", decodeURIComponent(extended[1]));
  return parameters;
}

function appendPart(form: FormData, head: string, content: Uint8Array): void {
  const headers = new Map<string, string>();
  for (const line of head.split("\r\n")) {
    const colon = line.indexOf(":");
    if (colon > 0) headers.set(line.slice(0, colon).trim().toLowerCase(), line.slice(colon + 1).trim());
  }
  const parameters = parseDisposition(headers.get("content-disposition") ?? "");
  const name = parameters.get("name");
  const fileName = parameters.get("filename");
  if (name === undefined) throw malformed("a part has no name");
  const isBase64 = headers.get("content-transfer-encoding")?.toLowerCase() === "base64";
  const bytes = isBase64 ? Uint8Array.fromBase64(decodeUtf8(content)) : content;
  if (fileName === undefined) form.append(name, decodeUtf8(bytes));
  else form.append(name, new File([bytes], fileName, { type: headers.get("content-type") ?? "text/plain" }));
}

export function decodeMultipart(bytes: Uint8Array, boundary: string | undefined): FormData {
  if (!boundary) throw malformed("its content type names no boundary");
  const delimiter = __loom.encodeText(`\r\n--${boundary}`);
  const blankLine = Uint8Array.of(CR, LF, CR, LF);
  const form = new FormData();
  // The first boundary needs no line break before it, unless it follows a preamble.
  const first = hasAt(bytes, 0, delimiter.subarray(2)) ? -2 : find(bytes, delimiter, 0);
  let position = first + delimiter.length;
  while (bytes[position] !== DASH || bytes[position + 1] !== DASH) {
    const headEnd = find(bytes, blankLine, position);
    const head = decodeUtf8(bytes.subarray(position, headEnd));
    if (!/^[ \t]*\r\n/.test(head)) throw malformed("a boundary is not followed by headers");
    const end = find(bytes, delimiter, headEnd + 2);
    appendPart(form, head, bytes.subarray(headEnd + blankLine.length, end));
    position = end + delimiter.length;
  }
  return form;
}
