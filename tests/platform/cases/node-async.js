// Node's modules for events, streams, timers and asynchronous context.

import { AsyncLocalStorage, AsyncResource } from "node:async_hooks";
import { tracingChannel } from "node:diagnostics_channel";
import EventEmitter, { errorMonitor, getEventListeners, on, once } from "node:events";
import { createInterface } from "node:readline";
import Stream, { Duplex, PassThrough, Readable, Transform, Writable, duplexPair } from "node:stream";
import { json, text } from "node:stream/consumers";
import { finished, pipeline } from "node:stream/promises";
import {
  setImmediate as immediate,
  setInterval as interval,
  setTimeout as sleep,
} from "node:timers/promises";
import { inherits } from "node:util";

const code = (error) => error.code ?? error.message;

export async function emitters() {
  function Legacy() {
    EventEmitter.call(this);
  }
  inherits(Legacy, EventEmitter);
  const emitter = new Legacy();
  const seen = [];
  emitter.on(errorMonitor, (error) => seen.push(`monitored ${error}`));
  try {
    emitter.emit("error", "text");
  } catch (error) {
    seen.push(error.message);
  }
  process.nextTick(() => emitter.emit("a", 1, 2));
  seen.push(await once(emitter, "a"));
  process.nextTick(() => emitter.emit("error", new Error("failed")));
  seen.push(await once(emitter, "a").catch(code));
  seen.push(await once(emitter, "a", { signal: AbortSignal.abort() }).catch(code));

  const events = on(emitter, "b", { close: ["end"] });
  for (const name of ["b", "b", "end", "b"]) emitter.emit(name, seen.length);
  for await (const values of events) seen.push(values);

  const capturing = new EventEmitter({ captureRejections: true });
  capturing.on("a", () => Promise.reject(new Error("captured"))).emit("a");
  seen.push(code((await once(capturing, "error"))[0]));
  return [seen, emitter.eventNames().length, new Readable() instanceof EventEmitter];
}

export function listenersOfAnEventTarget() {
  const { signal } = new AbortController();
  signal.addEventListener("abort", code);
  return [getEventListeners(signal, "abort").map(({ name }) => name), getEventListeners(signal, "other")];
}

export async function tickOrder() {
  await immediate();
  const order = [];
  setImmediate(() => order.push("immediate"));
  process.nextTick(() => {
    Promise.resolve().then(() => order.push("promise in tick"));
    process.nextTick(() => order.push("tick in tick"));
  });
  process.nextTick((name) => order.push(name), "tick");
  Promise.resolve()
    .then()
    .then()
    .then(() => order.push("promise"));
  await immediate();
  return order;
}

export async function timers() {
  const controller = new AbortController();
  const aborted = sleep(60_000, "late", { signal: controller.signal }).catch(code);
  controller.abort();
  const values = [await aborted, await sleep(1, "slept")];
  for await (const value of interval(1, "again")) if (values.push(value) === 4) break;
  return values;
}

export async function streams() {
  const upper = new Transform({ transform: (chunk, _, done) => done(null, String(chunk).toUpperCase()) });
  const written = [];
  const slow = new Writable({
    highWaterMark: 1,
    write: (chunk, _, done) => setImmediate(done, void written.push(`${chunk}`)),
  });
  await pipeline(Readable.from(["a", "b"]), upper, slow);

  const source = new PassThrough();
  const failing = new Writable({ write: (_chunk, _encoding, done) => done(new Error("full")) });
  source.write("a");
  const failure = await pipeline(source, failing).catch(code);

  const split = Readable.from([Buffer.of(0xe2, 0x82), Buffer.of(0xac)], { objectMode: false }).setEncoding(
    "utf8",
  );
  const [near, far] = duplexPair();
  near.end('{"a":1}');
  return {
    written,
    failure: [failure, source.destroyed, await finished(new PassThrough().destroy()).catch(code)],
    decoded: await split.toArray(),
    operators: await Readable.from([1, 2, 3])
      .map((n) => n * 2)
      .filter((n) => n > 2)
      .toArray(),
    pair: await json(far.iterator({ destroyOnReturn: false })),
    isStream: upper instanceof Stream && Stream.Readable === Readable,
  };
}

export async function webStreams() {
  const upper = () =>
    new TransformStream({ transform: (chunk, output) => output.enqueue(`${chunk}`.toUpperCase()) });
  const received = [];
  const sink = () => new WritableStream({ write: (chunk) => void received.push(`${chunk}`) });
  await pipeline(
    Readable.fromWeb(new Blob(["a"]).stream()),
    Duplex.fromWeb(upper()),
    Writable.fromWeb(sink()),
  );
  await pipeline(Readable.from(["b"]), upper(), sink());

  const through = new PassThrough();
  const piped = new Blob(["c"]).stream().pipeTo(Writable.toWeb(through));
  received.push(await text(Readable.toWeb(through)));
  await piped;

  const broken = new Readable({ read: () => broken.destroy(new Error("broken")) });
  const cancelled = new PassThrough();
  await Readable.toWeb(cancelled).cancel();
  return [received, await text(Readable.toWeb(broken)).catch(code), cancelled.destroyed];
}

/** Each task reads its store after every way of waiting, while the other tasks wait in the same ways. */
export async function storesStayWithTheirTasks() {
  const storage = new AsyncLocalStorage();
  const shared = sleep(1);
  const waiting = [];
  class Subclass extends Promise {}
  // This thenable calls back from a context that is not its caller's.
  // oxlint-disable-next-line no-thenable
  const foreign = (method) => ({ then: (...callbacks) => waiting.push(callbacks[method]) });
  const flusher = setInterval(() => waiting.splice(0).forEach((callback) => callback()), 1);

  async function* generate() {
    await shared;
    yield storage.getStore();
  }
  const inCallback = (schedule) => new Promise((resolve) => schedule(() => resolve(storage.getStore())));
  async function task() {
    const seen = [];
    const waits = [
      () => shared,
      () => 1,
      () => Promise.reject(),
      () => Subclass.resolve(),
      () => Subclass.reject(),
      () => foreign(0),
      () => foreign(1),
      () => Promise.all([shared, 1]),
      () => storage.run("inner", () => sleep(1)),
    ];
    for (const wait of waits) {
      try {
        await wait();
      } catch {}
      seen.push(storage.getStore());
    }
    for (const schedule of [setTimeout, setImmediate, queueMicrotask, process.nextTick])
      seen.push(await inCallback(schedule));
    seen.push(await shared.then(() => storage.getStore()));
    for await (const store of generate()) seen.push(store, storage.getStore());
    return seen.map(String).join();
  }
  const results = await Promise.all([storage.run("a", task), task(), storage.run("b", task)]);
  clearInterval(flusher);
  return [results, String(storage.getStore())];
}

export async function storesCanBeCapturedAndLeft() {
  const storage = new AsyncLocalStorage();
  const other = new AsyncLocalStorage();
  const read = () => `${storage.getStore()} ${other.getStore()}`;
  const [bound, snapshot, left] = storage.run(1, () =>
    other.run(2, () => [AsyncResource.bind(read), AsyncLocalStorage.snapshot(), storage.exit(read)]),
  );
  const entered = await storage.run(3, async () => {
    await immediate();
    storage.enterWith(4);
    await immediate();
    return read();
  });
  return [bound(), snapshot(read), left, entered, read()];
}

/** A flow relies on these reports to deliver a failure to a promise made by hand. */
export async function onlyUnhandledRejectionsAreReported() {
  const unhandled = new Set();
  const { onRejection } = __loom;
  __loom.onRejection = (promise, reason, isHandled) =>
    isHandled ? unhandled.delete(promise) : unhandled.add(Object.assign(promise, { reason }));
  class Subclass extends Promise {}
  Promise.reject("plain");
  (async () => Promise.reject("adopted"))();
  Promise.reject("derived").then();
  const late = Promise.reject("handled late");
  try {
    await Subclass.reject("awaited");
  } catch {}
  await immediate();
  await late.catch(() => {});
  __loom.onRejection = onRejection;
  return [...unhandled].map(({ reason }) => reason).toSorted();
}
onlyUnhandledRejectionsAreReported.expected = ["adopted", "derived", "plain"];

export async function tracing() {
  const channels = tracingChannel("case");
  const storage = new AsyncLocalStorage();
  const seen = [];
  const names = ["start", "end", "asyncStart", "asyncEnd", "error"];
  channels.subscribe(
    Object.fromEntries(names.map((name) => [name, (trace) => seen.push([name, { ...trace }])])),
  );
  channels.start.bindStore(storage, ({ id }) => id);
  await channels.tracePromise(async () => storage.getStore(), { id: 1 });
  await new Promise((resolve) =>
    channels.traceCallback((done) => done("failed"), 0, { id: 2 }, null, resolve),
  );
  return seen;
}

export async function lines() {
  const input = Readable.from(["a\r", "\nb\n\n", Buffer.of(0xc3), Buffer.of(0xa9), "\rlast"]);
  const all = [];
  for await (const line of createInterface({ input, crlfDelay: Infinity })) all.push(line);
  return all;
}

export async function manyLinesInOneChunk() {
  let count = 0;
  for await (const line of createInterface(Readable.from(["a\n".repeat(20_000)]))) count += line.length;
  return count;
}
