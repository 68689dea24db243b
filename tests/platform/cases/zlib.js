// `node:zlib`. The cases compare what decompresses, because two versions of zlib may compress differently.

import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import zlib, { gunzipSync, gzipSync } from "node:zlib";

const TEXT = Array.from({ length: 30_000 }, (_, index) => index).join();

function thrown(work) {
  try {
    return String(work());
  } catch ({ name, code, errno, message }) {
    return [name, code, errno, message];
  }
}

export async function eachFormRoundTrips() {
  const results = [];
  const pairs = { gzip: "gunzip", deflate: "inflate", deflateRaw: "inflateRaw" };
  for (const [pack, unpack] of [...Object.entries(pairs), ["gzip", "unzip"], ["deflate", "unzip"]]) {
    const packed = zlib[`${pack}Sync`](TEXT, { level: 9 });
    const unpacked = await promisify(zlib[unpack])(packed);
    results.push([Buffer.isBuffer(packed), packed.length < TEXT.length / 2, String(unpacked) === TEXT]);
  }
  return [results, zlib.deflateSync("abc", { level: 0 }).toString("hex"), zlib.crc32("b", zlib.crc32("a"))];
}

export async function streamsTakeAByteAtATime() {
  const members = Buffer.concat([gzipSync("one "), gzipSync("two"), Buffer.alloc(3)]);
  const bytes = Readable.from([...members].map((byte) => Buffer.of(byte)));
  const repacked = await buffer(bytes.pipe(zlib.createUnzip()).pipe(zlib.createDeflate()));
  return String(zlib.inflateSync(repacked));
}

export async function aFlushMakesThePartSoFarReadable() {
  const stream = zlib.createGzip();
  stream.write("so far");
  await new Promise((resolve) => stream.flush(resolve));
  const part = stream.read();
  stream.close();
  return [String(gunzipSync(part, { finishFlush: zlib.constants.Z_SYNC_FLUSH })), stream.bytesWritten];
}

export function dictionaries() {
  const dictionary = Buffer.from("a common phrase");
  const packed = zlib.deflateSync("a common phrase!", { dictionary });
  const raw = zlib.deflateRawSync("a common phrase!", { dictionary });
  return [
    thrown(() => zlib.inflateSync(packed, { dictionary })),
    thrown(() => zlib.inflateRawSync(raw, { dictionary })),
    thrown(() => zlib.inflateSync(packed)),
    thrown(() => zlib.inflateSync(packed, { dictionary: Buffer.from("another") })),
  ];
}

export async function badInputIsRefused() {
  const packed = gzipSync(TEXT);
  return [
    thrown(() => gunzipSync(packed.subarray(0, -1))),
    thrown(() => gunzipSync(Buffer.alloc(0))),
    thrown(() => gunzipSync(Buffer.from("not gzip"))),
    thrown(() => gunzipSync(packed, { maxOutputLength: 1000 })),
    thrown(() => gzipSync("", { level: 10 })),
    await buffer(zlib.createGunzip().end(packed.subarray(0, 100))).catch((error) => error.code),
  ];
}

export const brotliSaysThatItIsMissing = () => thrown(() => zlib.brotliCompressSync("a"))[1];
brotliSaysThatItIsMissing.expected = "ERR_NOT_SUPPORTED";
