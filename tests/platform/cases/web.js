// The web's globals that need no network. A case has `expected` if Node 20 lacks the feature or is not up to date.

const bytes = (text) => new TextEncoder().encode(text);
const thrown = async (work) => {
  try {
    return ["returned", await work()];
  } catch (error) {
    return error.name;
  }
};
const expecting = (expected, run) => Object.assign(run, { expected });
const streamOf = (...chunks) =>
  new ReadableStream({
    pull: (controller) => (chunks.length ? controller.enqueue(chunks.shift()) : controller.close()),
  });
const collect = async (stream) => {
  const chunks = [];
  for await (const chunk of stream) chunks.push(chunk);
  return chunks;
};
const nextImmediate = () => new Promise((resolve) => setImmediate(resolve));

export function events() {
  const target = new EventTarget();
  const controller = new AbortController();
  const seen = [];
  target.addEventListener("a", (event) => seen.push(["once", event.detail]), { once: true });
  target.addEventListener("a", { handleEvent: (event) => seen.push(["object", event.target === target]) });
  target.addEventListener("a", (event) => event.preventDefault(), { signal: controller.signal });
  target.addEventListener("a", (event) => event.stopImmediatePropagation());
  target.addEventListener("a", () => seen.push("too late"));
  const fire = () => target.dispatchEvent(new CustomEvent("a", { detail: 7, cancelable: true }));
  const first = fire();
  controller.abort();
  return [first, fire(), seen, String(target)];
}

export const errorsAndRejectionsReachTheGlobalObject = expecting(
  ["from a listener", "next listener", "nobody awaits this"],
  async () => {
    const seen = [];
    const note = (event) => {
      seen.push((event.error ?? event.reason).message);
      event.preventDefault();
    };
    addEventListener("error", note, { once: true });
    addEventListener("unhandledrejection", note, { once: true });
    const target = new EventTarget();
    target.addEventListener("a", () => {
      throw new Error("from a listener");
    });
    target.addEventListener("a", () => seen.push("next listener"));
    target.dispatchEvent(new Event("a"));
    void Promise.reject(new Error("handled in time")).catch(() => {});
    void Promise.reject(new Error("nobody awaits this"));
    await nextImmediate();
    return seen;
  },
);

export async function abortSignals() {
  const controller = new AbortController();
  const any = AbortSignal.any([new AbortController().signal, controller.signal]);
  const seen = [];
  any.onabort = (event) => seen.push([event.type, any.reason]);
  controller.abort("why");
  controller.abort("again");
  const fresh = AbortSignal.abort();
  return [seen, any instanceof EventTarget, await thrown(() => fresh.throwIfAborted()), fresh.reason.code];
}

export async function messageChannels() {
  const { port1, port2 } = new MessageChannel();
  const buffer = bytes("abc").buffer;
  port1.postMessage({ buffer, map: new Map([[1, 2]]) }, [buffer]);
  const { data } = await new Promise((resolve) => (port2.onmessage = resolve));
  port1.close();
  return [buffer.byteLength, data.buffer.byteLength, [...data.map]];
}

export async function immediatesRunAfterPromisesAndInOrder() {
  const seen = [];
  setImmediate(() => {
    seen.push("first");
    void Promise.resolve().then(() => seen.push("its promise"));
    setImmediate(() => seen.push("nested"));
  });
  setImmediate((word) => seen.push(word), "second");
  clearImmediate(setImmediate(() => seen.push("cleared")));
  void Promise.resolve().then(() => seen.push("promise"));
  await nextImmediate();
  await nextImmediate();
  return seen;
}

export const timers = Object.assign(
  async () => {
    const seen = [];
    clearTimeout(Number(setTimeout(() => seen.push("cleared by number"))));
    for (const delay of [undefined, NaN, -1, "0"]) setTimeout(() => seen.push(String(delay)), delay);
    const unreferenced = setTimeout(() => {}, 1e6).unref();
    await new Promise((resolve) => setTimeout(resolve, 2));
    clearTimeout(unreferenced);
    return [seen, unreferenced.hasRef()];
  },
  // A flow refuses a delay of `NaN`.
  { needsNetwork: true },
);

export async function timersWithOneDelayFireInOrder() {
  const fired = [];
  const delayOf = (index) => (index % 3 === 0 ? 1e6 - index : 1);
  const timeouts = Array.from({ length: 40 }, (_, index) =>
    setTimeout(() => fired.push(index), delayOf(index)),
  );
  for (const index of [1, 2, 20]) clearTimeout(timeouts[index]);
  await new Promise((resolve) => setTimeout(resolve, 1));
  timeouts.forEach(clearTimeout);
  return fired;
}
// This tests a tool's event loop. The host orders a flow's timers.
timersWithOneDelayFireInOrder.needsNetwork = true;

export async function blobs() {
  const blob = new Blob(["é", bytes("abc").subarray(1), new Blob(["!"])], { type: "Text/Plain" });
  const file = new File([blob], "a.txt", { lastModified: 5 });
  const streamed = await new Response(blob.stream()).text();
  return [blob.size, blob.type, await blob.slice(-3, -1).text(), streamed, file.name, file.lastModified];
}

export async function formDataSurvivesARoundTrip() {
  const form = new FormData();
  form.append('say "é"', "one\ntwo");
  form.append("empty", "");
  form.append("file", new Blob([Uint8Array.of(0, 13, 10, 45, 45, 255)], { type: "image/png" }), "ü.png");
  const parsed = await new Response(form).formData();
  const file = parsed.get("file");
  return [[...parsed].slice(0, 2), file.name, file.type, [...new Uint8Array(await file.arrayBuffer())]];
}

export const brokenMultipartIsRefused = expecting(["TypeError", "TypeError", "TypeError"], () => {
  const headers = { "content-type": "multipart/form-data; boundary=b" };
  const part = '--b\r\ncontent-disposition: form-data; name="a"\r\n\r\n1';
  const bodies = [part, `${part}\r\n--b`, "--b\r\nx: y\r\n\r\n1\r\n--b--"];
  return Promise.all(bodies.map((body) => thrown(() => new Response(body, { headers }).formData())));
});

export async function headers() {
  const all = new Headers({ B: " 1 ", b: "2", "Set-Cookie": "a=1, b" });
  all.append("set-cookie", "c=2");
  const refused = [() => all.set("a b", "1"), () => all.set("a", "1\n2"), () => all.set("a", "€")];
  return [[...all], all.getSetCookie(), await Promise.all(refused.map(thrown))];
}

export async function bodiesAreReadOnce() {
  const request = new Request("data:,", { method: "post", body: streamOf(bytes("a")), duplex: "half" });
  const copy = request.clone();
  const moved = new Request(request);
  const response = Response.json({ a: 1 }, { status: 201 });
  const json = await response.json();
  return [
    [request.bodyUsed, moved.method, await moved.text(), await copy.text()],
    [json, response.bodyUsed, response.body.locked, await thrown(() => response.text())],
    await thrown(() => new Response(streamOf("not bytes")).text()),
    await thrown(() => new Response("a", { status: 204 })),
  ];
}

export const anObjectIsNotABody = expecting("TypeError", () => thrown(() => new Response({ a: 1 })));

export async function dataUrls() {
  const response = await fetch("data:text/plain;charset=utf-8;base64,w6k=#fragment");
  return [response.headers.get("content-type"), await response.text(), await thrown(() => fetch("data:a"))];
}

export async function encodings() {
  const decode = (label, ...values) => new TextDecoder(label).decode(Uint8Array.from(values));
  const halves = streamOf(Uint8Array.of(0x93), Uint8Array.of(0xfa, 0x96), Uint8Array.of(0x7b));
  const encoded = await collect(streamOf("a\ud83d", "\ude00").pipeThrough(new TextEncoderStream()));
  return [
    [decode("latin2", 0xb1), decode("utf-16le", 0xff, 0xfe, 0xac, 0x20), decode("gbk", 0xd6, 0xd0)],
    (await collect(halves.pipeThrough(new TextDecoderStream("shift_jis")))).join(""),
    encoded.map((chunk) => [...chunk]),
    new TextEncoder().encodeInto("a😀", new Uint8Array(4)),
    await thrown(() => new TextDecoder("nonsense")),
  ];
}

export async function compression() {
  const text = Array.from({ length: 30_000 }, (_, index) => index).join();
  const through = (body, transform) => new Response(new Response(body).body.pipeThrough(transform));
  const results = [];
  for (const format of ["gzip", "deflate", "deflate-raw"]) {
    const packed = await through(text, new CompressionStream(format)).arrayBuffer();
    const unpacked = await through(packed, new DecompressionStream(format)).text();
    results.push([packed.byteLength < text.length / 2, unpacked === text]);
  }
  const fromZlib = Uint8Array.of(120, 156, 75, 76, 74, 6, 0, 2, 77, 1, 39);
  return [results, await through(fromZlib, new DecompressionStream("deflate")).text()];
}

export const damagedCompressedDataIsRefused = expecting(["TypeError", "TypeError", "TypeError"], () => {
  const good = [120, 156, 75, 76, 74, 6, 0, 2, 77, 1, 39];
  const unpack = (values) =>
    collect(streamOf(Uint8Array.from(values)).pipeThrough(new DecompressionStream("deflate")));
  return Promise.all(
    [good.slice(0, -1), good.with(-1, 0), [...good, 0]].map((it) => thrown(() => unpack(it))),
  );
});

export async function cloning() {
  const buffer = Uint8Array.of(1, 2, 3, 4).buffer;
  const error = new RangeError("outer", { cause: new TypeError("inner") });
  const boxed = [Object(1), Object("a"), Object(2n)];
  const original = { view: new DataView(buffer, 1, 2), array: new Uint16Array(buffer), error, boxed };
  const clone = structuredClone({ ...original, blob: new Blob(["a"]), odd: JSON.parse('{"__proto__": 1}') });
  return [
    [clone.view.getUint8(0), clone.view.buffer === clone.array.buffer, clone.view.buffer === buffer],
    [clone.error instanceof RangeError, String(clone.error), String(clone.error.cause)],
    clone.boxed.map((box) => [typeof box, String(box)]),
    [await clone.blob.text(), Object.keys(clone.odd)],
    await Promise.all([() => {}, new WeakMap()].map((value) => thrown(() => structuredClone([value])))),
  ];
}

export function urls() {
  const url = new URL("///other.example/a?b=1&a=2", "https://base.example/");
  const { searchParams } = url;
  searchParams.sort();
  const sorted = url.href;
  url.search = "c=3&d=4";
  for (const [name] of searchParams) searchParams.delete(name);
  return [sorted, url.search, String(new URLSearchParams({ "\ud800": "a b" }))];
}

export function urlsThatParsersOftenGetWrong() {
  const bare = new URL("app:/a");
  bare.pathname = "//not-a-host";
  const file = new URL("../../x?q", "file://server/C|/a");
  file.hash = "h";
  return [bare.href, file.href, new URL("file:////share/a").pathname, new URL("b", "file:///a/").href];
}

export const urlPatterns = expecting([{ id: "7" }, false], () => {
  const pattern = new URLPattern({ pathname: "/books/:id(\\d+)" });
  return [pattern.exec({ pathname: "/books/7" }).pathname.groups, pattern.test({ pathname: "/books/x" })];
});

export function marksAndMeasures() {
  performance.mark("start", { startTime: 2, detail: { a: 1 } });
  performance.mark("end", { startTime: 5 });
  performance.measure("between", "start", "end");
  performance.measure("back", { end: "end", duration: 1 });
  performance.clearMarks("end");
  const entries = [...performance.getEntriesByType("mark"), ...performance.getEntriesByType("measure")];
  return [entries, typeof performance.toJSON().timeOrigin];
}

export const userAgent = expecting("Loom", () => navigator.userAgent);

export function sortingOrdersTiesAsV8Does() {
  const comparisons = [
    (a, b) => (a.key < b.key ? -1 : 1),
    (a, b) => (a.key > b.key ? 1 : -1),
    (a, b) => a.key - b.key,
    (a, b) => a.key > b.key,
    () => -1,
  ];
  const orders = [0, 1, 3, 20, 300].flatMap((length) => {
    const items = Array.from({ length }, (_, id) => ({ id, key: (id * id) % 7 }));
    return comparisons.map((compare) =>
      items
        .toSorted(compare)
        .map((item) => item.id)
        .join(),
    );
  });
  const sparse = Object.assign([], { 0: undefined, 2: 5, 3: 1 }).sort((a, b) => a - b);
  const arrayLike = Array.prototype.sort.call({ 0: 2, 1: 1, length: 2 }, (a, b) => a - b);
  return [
    orders,
    Object.keys(sparse),
    sparse.join(),
    arrayLike,
    [10, 9].sort(),
    Object.keys(Array.prototype),
  ];
}
