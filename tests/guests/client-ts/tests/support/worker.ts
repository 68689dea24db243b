// A worker whose handlers wait until the test writes their input to its standard input. It prints what they do.

import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";
import { type Handler, Worker } from "loom-client";
import { connect } from "../../api.ts";

const releases = new EventEmitter();
const input = createInterface(process.stdin).on("line", (line) => releases.emit(line));

const handler: Handler<unknown> = async (ctx, name) => {
  const released = once(releases, String(name));
  const earlier = ctx.progress ?? null;
  await ctx.heartbeat(`saved by attempt ${ctx.attempt.number}`);
  console.log(`began ${name}`);
  await released;
  console.log(`ended ${name}`);
  return { name, attempt: ctx.attempt.number, earlier };
};

const running = new Worker(connect(), { queue: "probes", tools: { probe: handler, once: handler } }).run();
process.once("SIGTERM", () => console.log("got SIGTERM"));
console.log("listening");
await running;
console.log("drained");
input.close();
process.stdin.destroy();
