// Tools that reach the world, and a flow that calls any tool.

import { Failure, flow, tool } from "loom";

export const call = flow("call", (ctx, [name, input]: [string, unknown]) =>
  ctx.step(name, input, { retry: { maxAttempts: 2, backoff: 1 } }),
);

export const notify = tool("notify", async (ctx, { url, text }: { url: string; text: unknown }) => {
  const response = await fetch(url, {
    method: "POST",
    headers: {
      authorization: `Bearer ${process.env.CHAT_TOKEN}`,
      "idempotency-key": ctx.attempt.idempotencyKey,
    },
    body: JSON.stringify({ text }),
  });
  if (!response.ok) throw Failure.fromResponse(response);
  return await response.json();
});

export const several = tool("several", (_, urls: string[]) =>
  Promise.all(urls.map(async (url) => (await fetch(url)).text())),
);

export const stream = tool("stream", async (_, url: string) => {
  const [response, decoder] = [await fetch(url), new TextDecoder()];
  let text = "";
  for await (const piece of response.body!) text += decoder.decode(piece, { stream: true });
  return [response.redirected, response.headers.get("X-Kind"), text.length];
});

export const impatient = tool("impatient", (_, url: string) =>
  fetch(url, { signal: AbortSignal.timeout(20) }).catch((error: Error) => error.name),
);

export const files = tool("files", (ctx, text: string) => {
  ctx.writeFile("/out/note.txt", text);
  return [ctx.readDir("/out"), new TextDecoder().decode(ctx.readFile("/out/note.txt"))];
});

/** The request starts a few jobs after the tool has returned, as a client library's would. */
export const careless = tool("careless", (_, url: string) => {
  void new Blob(["late"]).text().then(() => fetch(url, { method: "POST" }));
});

export const read = tool("read", async (_, url: string) => {
  const response = await fetch(url, { method: "POST" });
  if (!response.ok) throw Failure.fromResponse(response);
  return await response.json();
});

/** A refusal's message and its body, made before and after the body is read. */
export const reread = tool("reread", async (_, url: string) => {
  const response = await fetch(url);
  const before = Failure.fromResponse(response.clone()).message;
  const body = await response.text();
  return [before, body, Failure.fromResponse(response).message];
});

export const tangled = tool("tangled", () => {
  const root = new RangeError("the root", { cause: { errno: 7 } });
  const several = new AggregateError([root, "a bare text"], "several");
  const top = new Error("the top", { cause: new TypeError("the middle", { cause: several }) });
  several.cause = top;
  throw top;
});
