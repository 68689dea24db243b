// `fetch`, against the mock.

export const needsNetwork = true;

const bytes = (text) => new TextEncoder().encode(text);
const expecting = (expected, run) => Object.assign(run, { expected });
const failure = (promise) => promise.then(() => "no failure").catch((error) => error.name);
const streamOf = (...chunks) =>
  new ReadableStream({
    pull: (controller) => (chunks.length ? controller.enqueue(bytes(chunks.shift())) : controller.close()),
  });
const post = (url, body, init) => fetch(url, { method: "POST", body, duplex: "half", ...init });

/** Returns the body that the mock received, and how it was framed. */
async function received(response) {
  const { method, body, headers } = await (await response).json();
  return [method, body, headers["content-length"], headers["transfer-encoding"], headers["content-type"]];
}

export async function requestBodies({ url }) {
  async function* generate() {
    yield bytes("gener");
    yield bytes("ated");
  }
  const bodies = [
    "é",
    new Blob(["a"], { type: "a/b" }),
    new URLSearchParams("a=1"),
    streamOf("a", "", "b"),
    generate(),
    null,
  ];
  const results = [];
  for (const body of bodies) results.push(await received(post(`${url}/echo`, body)));
  results.push(await received(post(`${url}/echo`, streamOf("a", "b"), { headers: { "content-length": 2 } })));
  return results;
}

export async function aResponseIsPipedIntoARequest({ url }) {
  const { body } = await fetch(`${url}/chunked`);
  return await received(post(`${url}/echo`, body));
}

export async function largeBodiesGoSideBySide({ url }) {
  const large = new Uint8Array(3 << 20);
  large[large.length - 1] = 7;
  const responses = await Promise.all(
    [large, new Blob([large]).stream()].map((it) => post(`${url}/mirror`, it)),
  );
  const mirrored = await Promise.all(responses.map(async (it) => new Uint8Array(await it.arrayBuffer())));
  return mirrored.map((it) => [it.length, it.at(-1)]);
}

export async function formsAreSentAsMultipart({ url }) {
  const form = new FormData();
  form.append("a\n", "b\n");
  form.append("file", new File(["c"], 'd".txt'));
  const { body, headers } = await (await post(`${url}/echo`, form)).json();
  return body.trimEnd().replaceAll(headers["content-type"].split("boundary=")[1], "BOUNDARY");
}

export async function responsesAreStreams({ url }) {
  const response = await fetch(`${url}/chunked#fragment`);
  const copy = response.clone();
  let text = "";
  for await (const part of response.body.pipeThrough(new TextDecoderStream())) text += part;
  const { value } = await copy.body.getReader({ mode: "byob" }).read(new Uint8Array(2));
  return [text, [...value], response.url.slice(url.length), response.statusText, response.bodyUsed];
}

export async function responseHeads({ url }) {
  const response = await fetch(`${url}/status/404?set-cookie=a%3D1&set-cookie=b%3D2&x-name=%C3%A9`);
  const { headers } = response;
  return [
    [response.statusText, headers.getSetCookie(), headers.get("x-name"), await response.text()],
    await failure((async () => headers.set("a", "b"))()),
    (await fetch(`${url}/status/204`)).body,
    (await fetch(`${url}/echo`, { method: "HEAD" })).body,
  ];
}

export async function redirects({ url }) {
  const redirect = (status, body, init) => post(`${url}/redirect?status=${status}`, body, init);
  return [
    await received(redirect(307, "again")),
    await received(redirect(303, streamOf("dropped"))),
    await failure(redirect(307, streamOf("only once"))),
    await failure(redirect(302, "a", { redirect: "error" })),
    (await redirect(302, "a", { redirect: "manual" })).status,
  ];
}

export async function abortingEndsABody({ url }) {
  const controller = new AbortController();
  const reader = (await fetch(`${url}/endless`, { signal: controller.signal })).body.getReader();
  await reader.read();
  const waiting = failure(reader.read());
  controller.abort();
  return await waiting;
}

export const abortingCancelsAnUpload = expecting(["AbortError", "AbortError"], async ({ url }) => {
  const controller = new AbortController();
  let reason;
  const body = new ReadableStream({ cancel: (why) => (reason = why.name) });
  const response = failure(post(`${url}/echo`, body, { signal: controller.signal }));
  controller.abort();
  return [await response, reason];
});

export const aBrokenUploadFailsTheRequest = expecting(
  ["RangeError", "TypeError", "TypeError"],
  async ({ url }) => {
    const broken = new ReadableStream({ pull: (controller) => controller.error(new RangeError("broken")) });
    const withLength = (length) =>
      post(`${url}/echo`, streamOf("abc"), { headers: { "content-length": length } });
    return [
      await failure(post(`${url}/echo`, broken)),
      await failure(withLength(2)),
      await failure(withLength(4)),
    ];
  },
);
