// Node's modules for bytes, text, paths and URLs.

import assert from "node:assert";
import strict from "node:assert/strict";
import { Buffer as Imported, isAscii, isUtf8, transcode } from "node:buffer";
import { Console } from "node:console";
import { isIP } from "node:net";
import path from "node:path";
import punycode from "node:punycode";
import querystring from "node:querystring";
import { StringDecoder } from "node:string_decoder";
import url from "node:url";
import util from "node:util";

const ENCODINGS = ["utf8", "UTF-16LE", "latin1", "ascii", "base64", "base64url", "hex"];
const TEXT = "aé€😀\ud800z";

/** Returns the result of `run`, or the code or name of its error. */
function outcome(run) {
  try {
    return run() ?? "ok";
  } catch (error) {
    return `throws ${error.code ?? error.name}`;
  }
}

export function bufferEncodings() {
  const bytes = Buffer.from([0xef, 0xbb, 0xbf, 0xfb, 0xff, 0x61, 0xe2, 0x82, 0xac, 0xe2, 0x82]);
  const sloppy = ["YQ", "YQ==YQ==", "Y W\nJj", "-_+/", "Y", "YW*Jj", "61zz62", "616", ""];
  return {
    isSame: Imported === Buffer,
    decoded: ENCODINGS.map((name) => [bytes.toString(name), bytes.toString(name, 3, 8)]),
    encoded: ENCODINGS.slice(0, 4).map((name) => [
      [...Buffer.from(TEXT, name)],
      Buffer.byteLength(TEXT, name),
    ]),
    sloppy: sloppy.map((text) => ENCODINGS.slice(4).map((name) => [...Buffer.from(text, name)])),
    long: Buffer.from(Buffer.alloc(20_000, "é", "latin1").toString("latin1"), "utf16le").length,
    unknown: outcome(() => bytes.toString("utf7")),
    tests: [isUtf8(bytes), isAscii(Buffer.from("a")), transcode(Buffer.from("é€"), "utf8", "latin1")],
  };
}

export function bufferMethods() {
  const text = Buffer.from("abcabc");
  const target = Buffer.alloc(6, ".");
  const written = [target.write("€€", 2), target.write("ff", "hex"), target.write("xyz", 1, 1)];
  const overlapping = Buffer.from("abcdef");
  overlapping.copy(overlapping, 2, 0, 5);
  const shared = new Uint8Array([1, 2, 3, 4]);
  Buffer.from(shared.buffer, 1, 2).fill(9);
  Buffer.from(shared).fill(7);
  return {
    written: [Buffer.alloc(2, ""), written, target, overlapping, [...shared]],
    search: ["bc", "", "x", 99, Uint8Array.of(99, 97)].map((needle) =>
      [undefined, 2, -2, 99, -99].map((from) => [text.indexOf(needle, from), text.lastIndexOf(needle, from)]),
    ),
    compared: [text.equals(new Uint8Array(text)), text.compare(text, 0, 3, 3), Buffer.compare(text, shared)],
    parts: [
      text.subarray(1, -1),
      text.slice(-2),
      Buffer.isBuffer(text.subarray(1)),
      Buffer.concat([text, shared], 8),
    ],
    from: [Buffer.from(new Uint16Array([258])), Buffer.from(text.toJSON()), ["a", "b"].map(Buffer.from)],
    numbers: [
      text.readUInt32BE(1),
      text.readDoubleLE.name !== "",
      String(Buffer.alloc(8, 255).readBigInt64LE()),
    ],
    errors: [() => Buffer.from(1), () => text.write("a", 7), () => text.equals("a")].map(outcome),
    shown: util.inspect([text, Buffer.alloc(52)]),
  };
}

export function bufferFillBounds() {
  const bounds = [[NaN, -1], [1.5, 3], [0, 9], [9, 2], [1], [1, 3, "hex"]];
  const fill = (value, rest) => outcome(() => [...Buffer.alloc(4, 7).fill(value, ...rest)]);
  return ["61", "", Uint8Array.of(1, 2)].map((value) => bounds.map((rest) => fill(value, rest)));
}

export function bufferCopyOffsets() {
  return [NaN, 1.5, 3, 9].map((offset) => {
    const target = Buffer.alloc(4);
    return [Buffer.from("abcd").copy(target, offset), [...target]];
  });
}

export function bufferNumbers() {
  const written = (method, value, offset = 1) => {
    const bytes = Buffer.alloc(12).subarray(2);
    return outcome(() => [bytes[method](value, offset), bytes.toString("hex")]);
  };
  const floats = [2 ** 24 + 1, -(2 ** 24) - 5, 1 + 2 ** -24, 0.1, -0, NaN, 1e39, 5e-324];
  const floatMethods = ["writeFloatBE", "writeFloatLE", "writeDoubleBE", "writeDoubleLE"];
  const integerMethods = ["writeInt8", "writeInt16BE", "writeInt32BE", "writeInt32LE"];
  return [
    floatMethods.map((method) => [floats.map((value) => written(method, value)), written(method, 1, 7)]),
    integerMethods.map((method) => [-1.5, -0.5, 1.5].map((value) => written(method, value))),
    written("writeBigUint64LE", 2n ** 63n + 1n),
    `${Buffer.alloc(8, 255).readBigUint64BE()}`,
  ];
}

export function stringDecoder() {
  const bytes = new Uint8Array([...Buffer.from("a€😀"), ...Buffer.from("😀", "utf16le"), 0xe2, 0x82]);
  return ENCODINGS.map((name) =>
    [1, 2, 5].map((size) => {
      const decoder = new StringDecoder(name);
      let text = "";
      for (let start = 0; start < bytes.length; start += size)
        text += decoder.write(bytes.slice(start, start + size));
      return text + decoder.end();
    }),
  );
}

export function paths() {
  const samples = [
    "",
    ".",
    "/",
    "a/b/../c.tar.gz",
    "/a//b/",
    "../.x",
    "C:\\a\\..\\b.txt",
    "c:a",
    "C:\\",
    "\\\\host\\share\\a\\b",
  ];
  const describe = (kind) =>
    samples.map((sample) => [
      ...["normalize", "dirname", "basename", "extname", "isAbsolute", "parse"].map((name) =>
        kind[name](sample),
      ),
      kind.join(sample, "..", "x/"),
      kind.resolve(kind === path ? "/r" : "C:\\r", sample),
      kind.format(kind.parse(sample)),
    ]);
  return {
    posix: describe(path),
    win32: describe(path.win32),
    relative: [
      path.relative("/a/b", "/a/c/d"),
      path.win32.relative("C:\\a\\B", "c:\\A\\C"),
      path.win32.relative("C:\\a", "D:\\b"),
    ],
    rest: [path.format({ name: "a", ext: "js" }), path.posix === path, path.win32.toNamespacedPath("C:\\a")],
  };
}

export function urls() {
  const samples = [
    "http://u:p%40@Host.test:81/a b?x=1&x=2#h",
    "//host.test/a",
    "/a?b",
    "mailto:a@b.test",
    "http://[::1]/",
  ];
  return {
    parsed: samples.map((sample) => [{ ...url.parse(sample, true) }, url.format(url.parse(sample))]),
    resolved: ["../c", "?q", "//other.test"].map((to) => url.resolve("http://host.test/a/b/", to)),
    formatted: url.format({ protocol: "https", host: "host.test", pathname: "a#", query: { b: [1, 2] } }),
    files: [
      url.fileURLToPath("file:///a%20b"),
      url.pathToFileURL("/a b#c").href,
      outcome(() => url.fileURLToPath("http://a.test")),
    ],
    domains: [
      url.domainToASCII("Bücher.test"),
      url.domainToUnicode("xn--bcher-kva.test"),
      punycode.encode("ü"),
    ],
    query: [querystring.parse("a=1&a=2&b=%zz+%C3%A9&c"), querystring.stringify({ a: [1, "é ü"], b: null })],
    addresses: ["127.0.0.1", "127.0.0.01", "::1", "::ffff:127.0.0.1", ":::1", "x"].map(isIP),
  };
}

export function formatting() {
  class Point {
    x = 1;
    [Symbol.toStringTag] = "tag";
  }
  const cycle = { list: [new Map([[1, new Set("a")]]), new Date(0), /a/g, () => {}, 1n, null] };
  cycle.self = cycle;
  const custom = { [util.inspect.custom]: () => "custom" };
  return [
    util.inspect(cycle, { depth: 4 }),
    util.inspect([new Point().x, custom, Object.create(null), new Uint8Array(2), Point]),
    util.format("%s %d %i %j %% %c", "a", "1.5", 1.5, { a: 1 }, "", { b: "c" }),
    util.styleText(["bold", "red"], "a", { validateStream: false }).length,
  ];
}

export function consoles() {
  let text = "";
  const output = new Console({
    stdout: { write: (chunk) => (text += chunk) },
    ignoreErrors: false,
    colorMode: false,
  });
  output.group("group");
  output.log("a\nb", { c: [1] });
  output.count();
  output.count();
  output.groupEnd();
  output.assert(false, "%d wrong", 1);
  output.table([{ a: 1, b: "x" }, { a: 22 }, 3]);
  return text;
}

export function globalConsole() {
  const { print } = __loom;
  const lines = [];
  __loom.print = (line) => lines.push(line);
  const ownJson = {
    toJSON() {
      return this;
    },
  };
  try {
    console.log(new URL("file:///a?b=1"), [new URL("file:///c")]);
    console.log(new Date(NaN), new Date(0), ownJson);
    console.log(new ReadableStream(), new TransformStream());
  } finally {
    __loom.print = print;
  }
  return lines;
}
globalConsole.expected = [
  'file:///a?b=1 ["file:///c"]',
  "Invalid Date 1970-01-01T00:00:00.000Z { toJSON: [function toJSON] }",
  "ReadableStream { locked: false } TransformStream {}",
];

export function types() {
  const values = [
    new Map(),
    new Date(),
    Object(1n),
    async () => {},
    (function* () {})(),
    new Proxy({}, {}),
    new TypeError(),
    Promise.resolve(),
    Buffer.alloc(1),
    new Set().keys(),
    new DataView(new ArrayBuffer(1)),
    Object.create(Map.prototype),
    1,
  ];
  const names = Object.keys(util.types).toSorted();
  return values.map((value) => names.filter((name) => util.types[name](value)));
}

export async function callbacks() {
  const divide = (a, b, done) => (b ? done(null, a / b) : done(new RangeError("zero")));
  function Parent() {}
  function Child() {}
  util.inherits(Child, Parent);
  return [
    await util.promisify(divide)(6, 3),
    await util.promisify(divide)(6, 0).catch(String),
    await new Promise((resolve) =>
      util.callbackify(() => Promise.reject(null))((error) => resolve(error.code)),
    ),
    new Child() instanceof Parent,
    util.debuglog("none").enabled,
  ];
}

export function deepEquality() {
  const cycle = (value) => {
    const object = { value };
    return Object.assign(object, { object });
  };
  const pairs = [
    [{ a: [1] }, { a: ["1"] }],
    [[0], [-0]],
    [[NaN], [NaN]],
    [{ a: undefined }, {}],
    [{}, Object.create(null)],
    [[], {}],
    [cycle(1), cycle(1)],
    [cycle(1), cycle(2)],
    [new Set([{ a: 1 }, { a: 2 }]), new Set([{ a: 2 }, { a: 1 }])],
    [new Set([{ a: 1 }, { a: 1 }]), new Set([{ a: 1 }, { a: 2 }])],
    [new Map([[1, { a: 1 }]]), new Map([[1, { a: 2 }]])],
    [new Date(1), new Date(2)],
    [/a/g, /a/i],
    [new Error("a"), new Error("b")],
    [new URL("http://a.test"), new URL("http://b.test")],
    [Buffer.from("a"), Uint8Array.of(97)],
    [Uint8Array.of(1).buffer, Uint8Array.of(2).buffer],
    [{ [Symbol.iterator]: 1 }, {}],
  ];
  return pairs.map(([a, b]) => [util.isDeepStrictEqual(a, b), outcome(() => assert.deepEqual(a, b))]);
}

export async function assertions() {
  const fail = () => {
    throw Object.assign(new TypeError("bad"), { code: "X" });
  };
  const expectations = [
    TypeError,
    RangeError,
    /bad/,
    /good/,
    { code: "X", message: /b/ },
    { code: "Y" },
    () => true,
    () => 1,
  ];
  const error = await assert.rejects(Promise.resolve()).catch((thrown) => thrown);
  return {
    throws: expectations.map((expected) => outcome(() => assert.throws(fail, expected))),
    others: [
      () => assert(0),
      () => assert.equal(1, "1"),
      () => strict.equal(1, "1"),
      () => strict(1),
      () => assert.ok(0, new RangeError()),
      () => assert.match("a", /b/),
      () => assert.doesNotThrow(fail, RangeError),
      () => assert.ifError(0),
    ].map(outcome),
    error: [error instanceof assert.AssertionError, String(error), error.operator],
  };
}
