// A proxy that can spoil a call. It also keeps one address while the server behind it restarts.

import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

export interface Fault {
  /** The end of the path that the fault applies to. */
  path: string;
  /** Responds with this status, and does not call the server. */
  status?: number;
  /** The fault waits for a response whose body contains this. */
  containing?: string;
  /** Runs once the server has responded. */
  meanwhile?: () => Promise<unknown>;
  /** If true, the client gets the response after all. Otherwise its connection is cut. */
  delivers?: boolean;
}

export class Proxy {
  /** The server's URL. While it is undefined, every connection is cut. */
  target: string | undefined;
  /** Each fault happens once, and is then removed. */
  readonly faults: Fault[] = [];
  readonly calls: { path: string; body: string; lastEventId: unknown }[] = [];
  url = "";
  readonly #server = http.createServer((request, response) => {
    this.#forward(request, response).catch(() => response.destroy());
  });

  async listen(): Promise<void> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  #take(matches: (fault: Fault) => boolean): Fault | undefined {
    const index = this.faults.findIndex(matches);
    return index === -1 ? undefined : this.faults.splice(index, 1)[0];
  }

  async #forward(request: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    const body = await text(request);
    const path = request.url!.split("?")[0];
    this.calls.push({ path, body, lastEventId: request.headers["last-event-id"] });
    const refusal = this.#take((fault) => path.endsWith(fault.path) && fault.status !== undefined);
    if (refusal) return void response.writeHead(refusal.status!).end("busy");
    if (this.target === undefined) throw new Error("the server is down");

    const { method, headers } = request;
    const upstream = http.request(this.target, { method, headers, path: request.url, agent: false });
    upstream.on("error", () => response.destroy());
    response.on("close", () => upstream.destroy());
    const [reply] = (await once(upstream.end(body), "response")) as [http.IncomingMessage];
    response.writeHead(reply.statusCode!, reply.headers);
    for await (const chunk of reply) {
      const fault = this.#take((it) => path.endsWith(it.path) && chunk.includes(it.containing ?? ""));
      await fault?.meanwhile?.();
      if (fault && !fault.delivers) throw new Error("the response is lost");
      response.write(chunk);
    }
    response.end();
  }
}
