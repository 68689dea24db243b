// Each line is a check of a global: what it gives, and what the web's standards say it should.

const text = (bytes: number[], options?: TextDecoderOptions) =>
  new TextDecoder("utf-8", options).decode(Uint8Array.from(bytes));
const hex = (buffer: ArrayBuffer) =>
  Array.from(new Uint8Array(buffer), (byte) => byte.toString(16).padStart(2, "0")).join("");
const bytes = (string: string) => new TextEncoder().encode(string);
const thrown = (work: () => unknown) => Promise.try(work).catch((error: Error) => error.name);

export default async function () {
  const url = new URL("../c d?x=1&y=a+b#z", "https://Bücher.example:443/a/b/");
  const before = url.href;
  url.searchParams.set("x", "&é");
  url.searchParams.append("y", "2");
  url.port = "8080";
  const decoder = new TextDecoder();
  const streamed = [[0xe2, 0x82], [0xac]].map((piece) =>
    decoder.decode(Uint8Array.from(piece), { stream: true }),
  );
  const key = await crypto.subtle.importKey("raw", bytes("Jefe"), { name: "HMAC", hash: "SHA-256" }, false, [
    "sign",
    "verify",
  ]);
  const mac = await crypto.subtle.sign("HMAC", key, bytes("what do ya want for nothing?"));
  const cycle: Record<string, unknown> = { map: new Map([[1, new Date(5)]]) };
  cycle.self = cycle;
  const clone = structuredClone(cycle);
  const headers = new Headers([
    ["B", "1"],
    ["a", "2"],
    ["b", "3"],
  ]);

  const checks: [unknown, unknown][] = [
    [before, "https://xn--bcher-kva.example/a/c%20d?x=1&y=a+b#z"],
    [url.href, "https://xn--bcher-kva.example:8080/a/c%20d?x=%26%C3%A9&y=a+b&y=2#z"],
    [url.searchParams.getAll("y"), ["a b", "2"]],
    [
      [URL.canParse("nope"), await thrown(() => new URL("nope"))],
      [false, "TypeError"],
    ],
    [[...bytes("é\ud800")], [0xc3, 0xa9, 0xef, 0xbf, 0xbd]],
    [
      [text([0xef, 0xbb, 0xbf, 0, 0xff]), streamed],
      ["\0\ufffd", ["", "€"]],
    ],
    [await thrown(() => text([0xff], { fatal: true })), "TypeError"],
    [new TextEncoder().encodeInto("a€", new Uint8Array(3)), { read: 1, written: 1 }],
    [hex(await crypto.subtle.digest("SHA-256", bytes("abc"))).slice(0, 16), "ba7816bf8f01cfea"],
    [hex(mac).slice(0, 16), "5bdcc146bf60754e"],
    [await crypto.subtle.verify("HMAC", key, mac, bytes("what do ya want for nothing?")), true],
    [await crypto.subtle.verify("HMAC", key, mac, bytes("something")), false],
    [await thrown(() => crypto.subtle.digest("MD5", bytes(""))), "NotSupportedError"],
    [/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/.test(crypto.randomUUID()), true],
    [
      [clone.self === clone, clone.map !== cycle.map, [...(clone.map as Map<number, Date>)]],
      [true, true, [[1, new Date(5)]]],
    ],
    [
      [...headers],
      [
        ["a", "2"],
        ["b", "1, 3"],
      ],
    ],
    [await Response.json({ a: 1 }).clone().text(), '{"a":1}'],
    [
      [btoa("a"), process.env],
      ["YQ==", {}],
    ],
  ];
  console.log("%s of", "some", { a: [1, "b"], m: new Map([[1, 2n]]) }, undefined);
  return {
    checked: checks.length,
    wrong: checks.filter(([got, want]) => JSON.stringify(got) !== JSON.stringify(want)),
  };
}
