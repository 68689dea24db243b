// The types that connect a client to a project. They come from the `Api` that `loom client --lang ts` writes, or
// from a definition that `flow`, `entity` or `tool` has returned.
//
// A definition is matched by its shape, so that this package does not need the types of the module "loom".

/** The types of one flow. */
export interface FlowShape {
  input: unknown;
  output: unknown;
  /** Maps each request's name to `{ input, output }`. */
  requests: object;
  /** Maps each topic to the type of its messages. */
  topics: object;
}

/** The types of a project. Each field maps names to types. */
export interface ApiShape {
  flows: object;
  entities: object;
  tools: object;
}

interface UntypedSignature {
  input: any;
  output: any;
}

export interface UntypedFlow extends UntypedSignature {
  requests: Record<string, UntypedSignature>;
  topics: Record<string, unknown>;
}

/** Takes any name and any value. */
export interface UntypedApi {
  flows: Record<string, UntypedFlow>;
  entities: Record<string, Record<string, UntypedSignature>>;
  tools: Record<string, UntypedSignature>;
}

export type InputOf<Signature> = Signature extends { input: infer Input } ? Input : never;
export type OutputOf<Signature> = Signature extends { output: infer Output } ? Output : never;

/** A value and then options. The value may be left out if its type allows that. It is then sent as `null`. */
export type Arguments<Value, Options> = null extends Value
  ? [value?: Value, options?: Options]
  : undefined extends Value
    ? [value?: Value, options?: Options]
    : [value: Value, options?: Options];

type PlainJson =
  | null
  | boolean
  | number
  | string
  | readonly PlainJson[]
  | { readonly [key: string]: PlainJson | undefined };

/** The type that a `T` has after it has been sent as JSON. For example, a `Date` becomes text. */
export type Json<T> = unknown extends T
  ? T
  : T extends PlainJson
    ? T
    : T extends bigint
      ? number | bigint
      : T extends void
        ? null
        : T extends { toJSON(): infer Written }
          ? Json<Written>
          : T extends readonly unknown[]
            ? { [K in keyof T]: Json<T[K]> }
            : { [K in keyof T as T[K] extends Function ? never : K]: JsonField<T[K]> };

type JsonField<Value> = Value extends undefined ? undefined : Json<Value>;

export interface FlowDefinition {
  readonly role: "flow";
  readonly id: string;
  readonly run: (ctx: any, input: any) => unknown;
}

export interface ToolDefinition {
  readonly role: "tool";
  readonly id: string;
  readonly run: (ctx: any, input: any) => unknown;
}

export interface EntityDefinition {
  readonly role: "flow";
  readonly id: string;
  readonly "~proxy"?: unknown;
  readonly run?: undefined;
}

export type FlowReference<Api extends ApiShape> = (keyof Api["flows"] & string) | FlowDefinition;
export type EntityReference<Api extends ApiShape> = (keyof Api["entities"] & string) | EntityDefinition;

type DefinedInput<Definition extends FlowDefinition | ToolDefinition> = Parameters<Definition["run"]>[1];
type DefinedOutput<Definition extends FlowDefinition | ToolDefinition> = Exclude<
  Awaited<ReturnType<Definition["run"]>>,
  { readonly continuation: symbol }
>;

/** A definition's type does not say what requests and messages its flow takes. */
interface DefinedFlow<Input, Output> extends UntypedFlow {
  input: Input;
  output: Output;
}

/** The types of a flow that is given by its name or its definition. */
export type FlowOf<Api extends ApiShape, Flow> = Flow extends FlowDefinition
  ? DefinedFlow<DefinedInput<Flow>, Json<DefinedOutput<Flow>>>
  : Extract<Api["flows"][Flow & keyof Api["flows"]], FlowShape>;

type SignaturesOf<Proxy> = {
  [Name in keyof Proxy]: Proxy[Name] extends (...parameters: infer Parameters) => PromiseLike<infer Output>
    ? { input: Parameters[0]; output: Output }
    : never;
};

/** Maps the name of each of an entity's handlers and queries to `{ input, output }`. */
export type EntityOf<Api extends ApiShape, Entity> = Entity extends EntityDefinition
  ? SignaturesOf<NonNullable<Entity["~proxy"]>>
  : Api["entities"][Entity & keyof Api["entities"]];

/** The `{ input, output }` of a tool that is given by its name or its definition. */
export type ToolOf<Api extends ApiShape, Tool> = Tool extends ToolDefinition
  ? { input: DefinedInput<Tool>; output: DefinedOutput<Tool> }
  : Tool extends keyof Api["tools"]
    ? Api["tools"][Tool]
    : UntypedSignature;
