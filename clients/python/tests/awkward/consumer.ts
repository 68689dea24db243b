// Strict tsc must accept this file, and must refuse each line that is marked.

import type { Api } from "./generated.ts";

type Flow = Api["flows"]["class"];
type Hi = Flow["requests"]['say "hi" */'];

export const tree: Flow["input"] = { value: 1, children: [{ value: 2, colour: "red" }], colour: null };
// @ts-expect-error
export const badLeaf: Flow["output"] = { value: 1, children: [{ value: "2" }] };
// @ts-expect-error
export const badColour: Flow["input"] = { value: 1, colour: "blue" };

export const shape: Flow["requests"]["result"]["input"] = {
  id: 2n ** 63n,
  kind: "circle",
  radius: 1,
  node: "n",
};
// @ts-expect-error
export const badShape: Flow["requests"]["result"]["input"] = { id: 1, kind: "circle" };

export const keys: Hi["input"] = { from: "a", "a-b": 1 };
export const chain: Hi["output"] = {
  counts: { a: 1 },
  next: { counts: {}, pair: ["a", 1] },
  json: [{ a: "" }],
};
// @ts-expect-error
export const badChain: Hi["output"] = { counts: {}, next: { pair: ["a", 1] } };

export const paid: Flow["topics"]["order.paid"] = 1;
export const size: keyof Api["entities"]["client"] = "größe";
export const scene: Api["tools"]["3d-render"]["input"] = { scene: "a" };
