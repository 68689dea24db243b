// The transport for Node. `node:http` takes a fraction of the CPU time that Node's `fetch` takes.

import http from "node:http";
import https from "node:https";
import { urlToHttpOptions } from "node:url";
import type { HttpResponse, Transport } from "./transport.ts";

function wrap(message: http.IncomingMessage): HttpResponse {
  message.setEncoding("utf8");
  return {
    status: message.statusCode ?? 0,
    header: (name) => message.headers[name]?.toString(),
    chunks: () => message,
    text: () =>
      new Promise((resolve, reject) => {
        if (message.destroyed) return reject(message.errored ?? new Error("the connection closed"));
        let text = "";
        message.on("data", (chunk: string) => (text += chunk));
        message.on("end", () => resolve(text));
        message.on("error", reject);
      }),
  };
}

export function createTransport(url: URL): Transport {
  const library = url.protocol === "https:" ? https : http;
  // Idle connections do not keep the process alive, so a client needs no `close`.
  const agent = new library.Agent({ keepAlive: true });
  const { hostname, port } = urlToHttpOptions(url);
  const prefix = url.pathname.replace(/\/+$/, "");
  return ({ method, path, headers, body }) => {
    const request = library.request({ agent, hostname, port, method, path: prefix + path, headers });
    const response = new Promise<HttpResponse>((resolve, reject) => {
      request.on("response", (message) => resolve(wrap(message)));
      request.on("error", reject);
    });
    request.end(body);
    return { response, abort: () => request.destroy() };
  };
}
