// Names, descriptions and schemas that are hard to turn into code.

import { entity, flow } from "loom";

// This text would run code, or fail to compile, if it ever left its string or its comment.
const nasty = '*/ throw 1; /* """; raise SystemExit(3) # \\N \\u \r\u2028 ${x} \0 @ts-expect-error \\';
const text = { type: "string" };
const integer = { type: "integer" };
const object = (properties: object, ...required: string[]): object => ({
  type: "object",
  properties,
  required,
});
const ref = (name: string): object => ({ $ref: `#/$defs/${name}` });

// pydantic writes a recursive model in this way.
const Tree = {
  ...ref("Node"),
  $defs: {
    Node: {
      description: nasty,
      ...object(
        {
          value: { ...integer, description: nasty },
          children: { type: "array", items: ref("Node") },
          colour: { anyOf: [ref("Colour"), { type: "null" }], default: null },
        },
        "value",
      ),
    },
    Colour: { type: "string", enum: ["red", "green", nasty] },
  },
};

// schemars writes a struct with a flattened enum in this way. Its `Node` is not the tree's.
const Shape = {
  ...object({ id: { type: "integer", format: "uint64", minimum: 0 }, node: ref("Node") }, "id"),
  oneOf: [
    object({ kind: { type: "string", const: "circle" }, radius: { type: "number" } }, "kind", "radius"),
    object({ kind: { type: "string", const: "label" }, text: { type: ["string", "null"] } }, "kind"),
  ],
  $defs: { Node: text },
};

// zod writes recursion at the root, intersections, tuples and records in this way.
const Chain = {
  allOf: [
    object({ next: { $ref: "#" }, pair: { type: "array", prefixItems: [text, integer] } }),
    object({ counts: { type: "object", additionalProperties: integer }, json: ref("__schema0") }, "counts"),
  ],
  $defs: {
    __schema0: {
      anyOf: [
        text,
        { type: "array", items: ref("__schema0") },
        { type: "object", additionalProperties: ref("__schema0") },
      ],
    },
  },
};

const Keys = {
  ...object(
    { from: text, "a-b": integer, __private: text, str: text, [nasty]: ref("None"), no: false },
    "from",
  ),
  $defs: { None: ref("a~1b%20c"), "a/b c": { enum: [1, true, null] } },
};

export const keyword = flow(
  {
    id: "class",
    description: nasty,
    inputSchema: Tree,
    outputSchema: Tree,
    requests: { result: { inputSchema: Shape }, 'say "hi" */': { inputSchema: Keys, outputSchema: Chain } },
    topics: { "order.paid": integer, orderPaid: text },
  },
  (_, tree: unknown) => tree,
);

export const dashed = flow({ id: "add-item", outputSchema: text }, () => "dashed");

export const plain = flow(
  { id: "add_item", outputSchema: { anyOf: [{ $ref: "#/$defs/Any" }, text], $defs: { Any: true } } },
  () => "plain",
);

export const client = entity("client", {
  initial: {},
  handlers: { import: () => "import", str: () => "str", __init__: () => "init" },
  queries: { größe: () => "size", "1st": () => "first" },
});
