// The native functions behind the web's globals, in `sandbox/src/script`.

type UrlPart =
  | "protocol"
  | "username"
  | "password"
  | "host"
  | "hostname"
  | "port"
  | "pathname"
  | "search"
  | "hash";
type UrlParts = Record<UrlPart | "href" | "origin", string>;
type Pairs = [string, string][];
type ResponseHead = { status: number; statusText: string; headers: Pairs };
type CodecFormat = "gzip" | "deflate" | "deflate-raw";

/** The result of one call to a compressor or a decompressor. */
interface CodecProgress {
  /** How many bytes of the input the call consumed. */
  read: number;
  output: Uint8Array<ArrayBuffer>;
  /** True if the output filled its buffer. */
  mayHaveMore: boolean;
  hasEnded: boolean;
}

/** `flush` is one of zlib's flush modes. A decompressor ignores it, and throws a `TypeError` for corrupt data. */
type NativeCodec = (input: Uint8Array, flush: number) => CodecProgress;

/** Decodes the next chunk of a stream. A fatal decoder returns `undefined` for bytes that are not valid. */
type NativeTextDecoder = (bytes: Uint8Array, isLast: boolean) => string | undefined;

interface Native {
  encodeText(text: unknown): Uint8Array<ArrayBuffer>;
  /**
   * With `hasMore`, a character that is cut off at the end is not decoded. `incompleteBytes` counts its
   * bytes.
   */
  decodeText(
    bytes: Uint8Array,
    hasMore: boolean,
  ): { text: string; isValid: boolean; incompleteBytes: number };
  /** Returns the standard name of the encoding that has this label. */
  encodingName(label: string): string | undefined;
  newTextDecoder(encoding: string, isFatal: boolean, keepsBom: boolean): NativeTextDecoder;

  /** `level` must be from 0 to 9, and `windowBits` from 9 to 15. */
  newCompressor(
    format: CodecFormat,
    level: number,
    windowBits: number,
    dictionary: Uint8Array | undefined,
  ): NativeCodec;
  newDecompressor(format: CodecFormat, dictionary: Uint8Array | undefined): NativeCodec;
  crc32(bytes: Uint8Array, initial: number): number;

  parseUrl(url: unknown, base: unknown): UrlParts | undefined;
  setUrlPart(href: string, part: UrlPart, value: unknown): UrlParts;
  readDataUrl(href: string): { type: string; bytes: Uint8Array } | undefined;
  /** `text` is the media type in its normal form, and `essence` is the same without parameters. */
  parseMediaType(text: string): { text: string; essence: string; boundary?: string } | undefined;
  parseQuery(query: string): Pairs;
  escapeQuery(text: string): string;

  /** Sends a request under an `id` that the caller chooses. Throws a `WireFailure`. */
  httpSend(
    id: number,
    head: { method: string; isSecure: boolean; host: string; path: string; headers: Pairs },
    hasBody: boolean,
  ): void;
  /** Writes to a request's body. Returns how many bytes the host took, or `undefined` if the body is closed. */
  httpWrite(id: number, bytes: Uint8Array): number | undefined;
  /** Closes a request's body. The host breaks off a request whose body is not complete. */
  httpEndBody(id: number, isComplete: boolean): void;
  /**
   * Returns the response's head, then each chunk of its body, then `null`. Returns `undefined` if
   * nothing new has arrived. Throws a `WireFailure`.
   */
  httpRead(id: number): ResponseHead | Uint8Array | null | undefined;
  httpClose(id: number): void;
  /** Blocks until one of the requests may be ready to read or to write, or until the timeout has passed. */
  wait(reads: number[], writes: number[], timeoutMs: number | undefined): void;
  /** Asks the host for the failure that a response with this status means. */
  responseFailure(status: number, headers: Pairs, bodyStart: Uint8Array): WireFailure;
  /** Asks the host to decode a response's body. Throws a `WireFailure`. */
  responseText(headers: Pairs, body: Uint8Array): string;
}
