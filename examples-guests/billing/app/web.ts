// Serves the pages and their JSON API. The sign-in is a stand-in, so the server listens only on loopback.

import { readFileSync } from "node:fs";
import { type IncomingMessage, type ServerResponse, createServer } from "node:http";
import { json } from "node:stream/consumers";
import { FlowError, LoomError } from "loom-client";
import { z } from "zod";
import { connect } from "../build/api.ts";
import { invoiceToken, overview, scheduleOf, subscribe } from "./billing.ts";
import { type User, signIn, userOf } from "./sign-in.ts";

const loomUrl = z.url().parse(process.env.LOOM_SERVER);
const port = Number(process.env.PORT);
const loom = connect({ timeout: "30s" });

const read = (name: string): string => readFileSync(new URL(name, import.meta.url), "utf8");
const page = (name: string) => ({
  type: "text/html; charset=utf-8",
  body: read(name).replace("LOOM_SERVER", loomUrl),
});
const script = (name: string) => ({ type: "text/javascript", body: read(name) });
const files = new Map([
  ["/", page("pages/index.html")],
  ["/customer", page("pages/customer.html")],
  ["/manager", page("pages/manager.html")],
  ["/style.css", { type: "text/css", body: read("pages/style.css") }],
  ["/common.js", script("pages/common.js")],
  ["/index.js", script("pages/index.js")],
  ["/customer.js", script("pages/customer.js")],
  ["/manager.js", script("pages/manager.js")],
  ["/loom-view.js", script(import.meta.resolve("loom-client/view"))],
]);

/** The id comes from the sign-in, and never from the body. Loom checks the body against the flows' schemas. */
async function actAsCustomer({ id: customer, name }: User, path: string, body: any): Promise<unknown> {
  switch (path) {
    case "/subscribe":
      return subscribe(loom, customer, { ...body, name });
    case "/overview":
      return overview(loom, customer);
    case "/change-card":
      return loom.entity("account", customer).changeCard(body.card);
    case "/bill-now":
      return loom.schedules.run(scheduleOf(customer));
    case "/unsubscribe":
      return loom.schedules.delete(scheduleOf(customer));
    case "/invoice-token":
      return invoiceToken(loom, customer, body.invoice);
    default:
      throw new RangeError(`a customer has no action ${path}`);
  }
}

async function actAsManager(path: string): Promise<unknown> {
  // A view across executions needs `read`, which no scoped token has. So the back end fetches this one.
  if (path === "/revenue") return loom.views.get("revenue");
  throw new RangeError(`a manager has no action ${path}`);
}

async function answer(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
  const { host = "", "content-type": type, "content-length": length } = request.headers;
  // These two checks keep another site's page from acting through the visitor's browser.
  if (!/^(127\.0\.0\.1|localhost):\d+$/.test(host)) throw new RangeError("the host must be 127.0.0.1");
  if (request.method !== "POST" || type !== "application/json") throw new RangeError("POST application/json");
  if (!(Number(length) <= 10_000)) throw new RangeError("content-length must be at most 10000");
  const path = request.url ?? "";
  const body = z.looseObject({}).parse(await json(request));
  if (path === "/sign-in") return signIn(response, String(body.name));
  const user = userOf(request);
  return user.role === "manager" ? actAsManager(path) : actAsCustomer(user, path, body);
}

function isCallersMistake(error: unknown): boolean {
  if (error instanceof LoomError) return ["invalid", "not-found", "conflict"].includes(error.code);
  return [FlowError, RangeError, SyntaxError, z.ZodError].some((kind) => error instanceof kind);
}

const server = createServer(async (request, response) => {
  response.setHeader("content-security-policy", `default-src 'self'; connect-src 'self' ${loomUrl}`);
  const file = files.get(request.url ?? "");
  response.setHeader("content-type", file?.type ?? "application/json");
  try {
    response.end(file?.body ?? JSON.stringify((await answer(request, response)) ?? null));
  } catch (error) {
    response.statusCode = isCallersMistake(error) ? 400 : 502;
    const message = error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message;
    response.end(JSON.stringify({ error: message }));
  }
});
server.listen(port, "127.0.0.1", () => console.log(`open http://127.0.0.1:${port}`));
