// The requests and the topics that a flow declares in its description.

import type { StandardSchema } from "loom";
import { describeIssues, isStandardSchema, toJsonSchema, validate } from "./schema.ts";
import { type Schemas, Signature } from "./signature.ts";
import { checkOptions, encode, entriesOf } from "./values.ts";

export interface Declarations {
  requests?: Record<string, Schemas>;
  topics?: Record<string, unknown>;
}

/** The declarations of the flow that this instance runs. */
let current: Declarations = {};

export function useDeclarations(declarations: Declarations): void {
  current = declarations;
}

function declared<T>(table: Record<string, T> | undefined, name: string): T | undefined {
  return table && Object.hasOwn(table, name) ? table[name] : undefined;
}

export function declaredRequest(name: string): Schemas | undefined {
  return declared(current.requests, name);
}

/** Returns the declarations for the host, with each schema converted to a JSON Schema. */
export function describeDeclarations({ requests, topics }: Declarations): Declarations {
  const describedRequests = entriesOf("`requests`", requests).map(([name, schemas]) => {
    const label = `the request \`${name}\``;
    if (isStandardSchema(schemas)) throw new TypeError(`${label} is a bare schema; write { inputSchema: … }`);
    return [
      name,
      new Signature(name, checkOptions(label, schemas, ["inputSchema", "outputSchema"])).describe(),
    ];
  });
  const describedTopics = entriesOf("`topics`", topics).map(([name, schema]) => [
    name,
    toJsonSchema(`the schema of the topic \`${name}\``, schema, "input"),
  ]);
  return {
    requests: requests && Object.fromEntries(describedRequests),
    topics: topics && Object.fromEntries(describedTopics),
  };
}

type Accepted = Promise<{ value: unknown } | undefined>;

/** Returns the function that parses a message on `topic`, if the topic has a Standard Schema. */
export function messageParser(topic: string): ((message: unknown) => Accepted) | undefined {
  const schema = declared(current.topics, topic);
  return isStandardSchema(schema) ? (message) => acceptMessage(topic, schema, message) : undefined;
}

/**
 * The host has checked the message only against the JSON Schema, which has no refinements. If the message
 * breaks a refinement, this gives `undefined`, and the flow waits for the next message.
 */
async function acceptMessage(topic: string, schema: StandardSchema, message: unknown): Accepted {
  const label = `the message on \`${topic}\``;
  // A transform may throw on a value that it cannot convert, and that must not end the flow either.
  const checked = await validate(label, schema, "input", message).catch((error: unknown) => ({
    problem: describeIssues(label, schema, "input", [{ message: String(error) }]),
  }));
  if (checked.problem === undefined) return checked as { value: unknown };
  __loom.emit("message.refused", encode({ topic, reason: checked.problem }));
  __loom.print(`${checked.problem}; it is skipped`);
  return undefined;
}
