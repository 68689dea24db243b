// Serves the page and its JSON API. There is no login, so the server listens only on loopback.

import { readFileSync } from "node:fs";
import { type IncomingMessage, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { FlowError, LoomError } from "loom-client";
import { z } from "zod";
import { connect } from "../build/api.ts";
import { overview, scheduleOf, subscribe } from "./billing.ts";

const loom = connect({ timeout: "30s" });
const read = (name: string): Buffer => readFileSync(new URL(name, import.meta.url));
const files = new Map([
  ["/", { type: "text/html; charset=utf-8", body: read("index.html") }],
  ["/page.js", { type: "text/javascript", body: read("page.js") }],
]);

const Customer = z.object({ customer: z.string().regex(/^[\w-]{1,64}$/) });
const Invoice = z.object({ invoice: z.string() });

/** Checks the ids in a request. Loom checks the other fields against the schemas of the flows. */
async function act(path: string, body: any): Promise<unknown> {
  const customer = (): string => Customer.parse(body).customer;
  const invoice = () => loom.execution(Invoice.parse(body).invoice, "invoice");
  switch (path) {
    case "/subscribe":
      return subscribe(loom, customer(), body);
    case "/overview":
      return overview(loom, customer());
    case "/change-card":
      return loom.entity("account", customer()).changeCard(body.card);
    case "/bill-now":
      return loom.schedules.run(scheduleOf(customer()));
    case "/unsubscribe":
      return loom.schedules.delete(scheduleOf(customer()));
    case "/pay-now":
      return invoice().request("payNow");
    case "/apply-coupon":
      return invoice().request("applyCoupon", body.coupon);
    case "/waive":
      return invoice().send("waive", { reason: body.reason });
    default:
      throw new RangeError(`there is no action ${path}`);
  }
}

async function answer(request: IncomingMessage): Promise<unknown> {
  const { host = "", "content-type": type, "content-length": length } = request.headers;
  // These two checks keep another site's page from acting through the visitor's browser.
  if (!/^(127\.0\.0\.1|localhost):\d+$/.test(host)) throw new RangeError("the host must be 127.0.0.1");
  if (request.method !== "POST" || type !== "application/json") throw new RangeError("POST application/json");
  if (!(Number(length) <= 10_000)) throw new RangeError("content-length must be at most 10000");
  return act(request.url ?? "", await json(request));
}

function isCallersMistake(error: unknown): boolean {
  if (error instanceof LoomError) return ["invalid", "not-found", "conflict"].includes(error.code);
  return [FlowError, RangeError, SyntaxError, z.ZodError].some((kind) => error instanceof kind);
}

const server = createServer(async (request, response) => {
  response.setHeader("content-security-policy", "default-src 'self'; style-src 'unsafe-inline'");
  const file = files.get(request.url ?? "");
  response.setHeader("content-type", file?.type ?? "application/json");
  try {
    response.end(file?.body ?? JSON.stringify((await answer(request)) ?? null));
  } catch (error) {
    response.statusCode = isCallersMistake(error) ? 400 : 502;
    const message = error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message;
    response.end(JSON.stringify({ error: message }));
  }
});
server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1", () => {
  console.log(`open http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});
