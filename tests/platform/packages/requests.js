// Helps cases to compare the requests that a package sent, and the errors that it threw.

/**
 * Returns the requests that the mock has received since the last call. Most headers describe the runtime, so the
 * result has only `authorization`, `content-type` and `otherHeaders`. A multipart body's random boundary is replaced.
 */
export async function sent(url, ...otherHeaders) {
  const requests = await (await fetch(`${url}/requests`)).json();
  return requests.map(({ method, target, headers, body }) => {
    const boundary = headers["content-type"]?.match(/boundary=(.+)/)?.[1];
    const stable = (text) => (boundary ? text?.replaceAll(boundary, "BOUNDARY") : text);
    const names = ["authorization", "content-type", ...otherHeaders];
    const chosen = Object.fromEntries(names.map((name) => [name, stable(headers[name])]));
    return { method, target, headers: chosen, body: stable(body) };
  });
}

/** Returns the named fields of the error that `run` throws. */
export async function thrown(run, ...fields) {
  try {
    await run();
  } catch (error) {
    return Object.fromEntries(fields.map((field) => [field, error[field]]));
  }
  throw new Error("the call did not throw");
}

export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}
