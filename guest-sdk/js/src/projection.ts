// Projections: the definition that `projection` returns, which folds the events of each execution into a state.
//
// The host decides how many events one call folds. So the state passes through its JSON after every event, and a
// handler cannot tell where a call began.

import type * as api from "loom";
import { Definition } from "./definition.ts";
import type { EventLoop } from "./loop.ts";
import { checkOptions, encode, entriesOf } from "./values.ts";

type Handler = (state: unknown, event: api.ProjectionEvent) => unknown;

interface Options {
  version?: string;
  initial: unknown;
  on: Record<string, Handler>;
}

/** The state of one execution, and the events that it has yet to fold. */
interface Fold {
  state: unknown;
  events: api.ProjectionEvent[];
}

export class ProjectionDefinition extends Definition {
  readonly #version: string | undefined;
  readonly #initialJson: string;
  readonly #handlers: Map<string, Handler>;

  constructor(id: string, options: Options) {
    if (typeof id !== "string" || options?.initial === undefined || !options.on) {
      throw new TypeError(
        'projection() takes an id and a definition, as in projection("name", { initial, on })',
      );
    }
    checkOptions("a projection", options, ["version", "initial", "on"]);
    super("flow", id, () => {
      throw new TypeError(`\`${id}\` is a projection, and not a flow`);
    });
    if (options.version !== undefined && typeof options.version !== "string") {
      throw new TypeError(`the \`version\` of projection \`${id}\` must be text, such as "2"`);
    }
    this.#version = options.version;
    this.#initialJson = encode(options.initial);
    this.#handlers = new Map(entriesOf("`on`", options.on));
    if (this.#handlers.size === 0) throw new TypeError(`the projection \`${id}\` has no handler in \`on\``);
    for (const [type, handler] of this.#handlers) {
      if (typeof handler !== "function") throw new TypeError(`the handler of \`${type}\` must be a function`);
    }
  }

  override get kind(): string {
    return "projection";
  }

  override describe(): object {
    const events = [...this.#handlers.keys()];
    const initial = __loom.parseJson(this.#initialJson);
    return { id: this.id, projection: { version: this.#version, events, initial } };
  }

  /** Folds the events of each execution in `input`, and returns the new states in the same order. */
  override serve(_loop: EventLoop, input: string): string {
    const folds = __loom.parseJson(input) as Fold[];
    return `[${folds.map(({ state, events }) => this.#foldToJson(state, events)).join(",")}]`;
  }

  fold(events: Iterable<api.SampleEvent>, state?: unknown): unknown {
    const defaults = { payload: null, timestamp: 0, executionId: "", flow: "" };
    const complete = Array.from(events, (event, sequence) => ({ ...defaults, sequence, ...event }));
    const first = __loom.parseJson(state === undefined ? this.#initialJson : encode(state));
    return __loom.parseJson(this.#foldToJson(first, __loom.parseJson(encode(complete)) as Fold["events"]));
  }

  #foldToJson(first: unknown, events: api.ProjectionEvent[]): string {
    let json: string | undefined;
    for (const event of events) {
      const handler = this.#handlers.get(event.type);
      if (!handler) continue;
      const state = json === undefined ? first : __loom.parseJson(json);
      json = this.#encodeResult(event.type, handler(state, event));
    }
    return json ?? encode(first);
  }

  #encodeResult(type: string, next: unknown): string {
    if (next instanceof Promise) {
      throw new TypeError(
        `the handler of \`${type}\` cannot be async, because it only computes the next state`,
      );
    }
    const json = next === undefined ? undefined : encode(next);
    // A handler such as `(state) => state.count++` would otherwise replace the whole state with a number.
    if (json === undefined || (this.#initialJson.startsWith("{") && !json.startsWith("{"))) {
      const returned = json === undefined ? "nothing" : "a value that is not an object";
      throw new TypeError(`the handler of \`${type}\` returned ${returned}; it must return the next state`);
    }
    return json;
  }
}
