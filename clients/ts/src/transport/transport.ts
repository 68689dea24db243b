// The seam between the client and an HTTP library. A transport sends one request once, and never retries.

export interface HttpRequest {
  method: "GET" | "POST";
  /** The encoded path and query, which follow the server's URL. */
  path: string;
  headers: Record<string, string>;
  body: string | undefined;
}

export interface HttpResponse {
  status: number;
  header(name: string): string | undefined;
  /** Reads the whole body. It rejects if the body is cut short. */
  text(): Promise<string>;
  /** Reads the body as it arrives. */
  chunks(): AsyncIterable<string>;
}

/** A request in flight. It has its own `abort`, because an `AbortController` for each request is slow. */
export interface Exchange {
  response: Promise<HttpResponse>;
  /** Closes the connection, which makes the response or its body reject. */
  abort(): void;
}

export type Transport = (request: HttpRequest) => Exchange;
