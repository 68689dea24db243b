// Checks each kind of case that the harness offers, and the mock's generic routes.

export function plainValues() {
  return { text: "é😀", numbers: [0.1 + 0.2, 2 ** 53], missing: undefined };
}

export function onlyInLoom() {
  return typeof __loom;
}
onlyInLoom.expected = "object";

export async function mockRoutes({ url }) {
  const results = {};
  for (const path of ["/status/418", "/redirect?to=/status/201", "/chunked", "/sse", "/gzip", "/absent"]) {
    const response = await fetch(url + path);
    results[path] = [response.status, await response.text()];
  }
  const echoed = await fetch(`${url}/echo?a=1`, { method: "PUT", headers: { "x-a": "b" }, body: "é" });
  const { method, target, headers, body } = await echoed.json();
  const received = await (await fetch(`${url}/requests`)).json();
  return { results, echo: [method, target, headers["x-a"], body], targets: received.map((r) => r.target) };
}
mockRoutes.needsNetwork = true;
