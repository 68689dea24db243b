// Views as data, for an application that draws them itself. `loom-client/view` has the element that draws one.

import { CALL_OPTIONS, type CallOptions, type Connection, get, type Limit, post } from "./connection.ts";
import { SEND_OPTIONS, type SendOptions, type StreamOptions } from "./execution.ts";
import { stringifyJson } from "./json.ts";
import { checkOptions, segment } from "./options.ts";
import type { Reply, ToolProgress, ViewFrame, ViewInfo } from "./responses.ts";
import { follow } from "./streams.ts";
import { awaitReply } from "./waiting.ts";

export interface ViewOptions extends CallOptions {
  /** The id of the execution. A view across executions takes none. */
  execution?: string | undefined;
}

export interface WatchViewOptions extends StreamOptions, Pick<ViewOptions, "execution"> {
  /** Receives the provisional text for the view's `stream` components. */
  onProgress?: ((progress: ToolProgress) => void) | undefined;
}

export interface ActOptions extends SendOptions {
  /** The value of each of a form's fields. */
  values?: Record<string, string | number | bigint | boolean> | undefined;
}

type ActOutcome = Omit<Reply, "requestId" | "status"> & { status: Reply["status"] | "accepted" };

function pathOf(name: string): string {
  return `/v1/views/${segment("a view's name", name)}`;
}

/** The server takes a form's values as a browser gives them, so a number is text. */
function toFormValues(values: NonNullable<ActOptions["values"]>): object {
  const entries = Object.entries(values).map(([name, value]) => {
    const isNumber = typeof value === "number" || typeof value === "bigint";
    return [name, isNumber ? stringifyJson(value) : value];
  });
  return Object.fromEntries(entries);
}

export class Views {
  readonly #connection: Connection;

  /** @internal */
  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Returns the declared views, or those of one execution. */
  async list(options: ViewOptions = {}): Promise<ViewInfo[]> {
    return (await this.#get<{ views: ViewInfo[] }>("views.list", "/v1/views", options)).views;
  }

  /** Returns the view as it is now. */
  async get(name: string, options: ViewOptions = {}): Promise<ViewFrame> {
    return await this.#get("views.get", pathOf(name), options);
  }

  /** Yields the view, and then yields it again each time it changes. It reconnects by itself. */
  async *watch(name: string, options: WatchViewOptions = {}): AsyncGenerator<ViewFrame, void> {
    checkOptions("views.watch", options, ["execution", "onProgress", "signal"]);
    const call = get(`${pathOf(name)}/stream`, { execution: options.execution });
    let previous: string | undefined;
    for await (const { event, value } of follow(this.#connection, call, options)) {
      if (event === "progress") {
        options.onProgress?.(value as ToolProgress);
      } else if (event === undefined) {
        const frame = value as ViewFrame;
        // Each new connection begins with the current frame, which may not have changed.
        const current = stringifyJson([frame.digest, frame.ended, frame.root]);
        if (current !== previous) yield frame;
        previous = current;
      }
    }
  }

  /**
   * Presses the button, or submits the form, whose id in `frame` is `component`. It returns the reply if the control
   * makes a request. If the view has changed since `frame`, nothing happens, and the error's code is `conflict`.
   */
  async act(frame: ViewFrame, component: string, options: ActOptions = {}): Promise<unknown> {
    checkOptions("views.act", options, ["values", ...SEND_OPTIONS]);
    const connection = this.#connection;
    const { name, executionId: execution, sequence, digest } = frame;
    const actionId = options.id ?? crypto.randomUUID();
    const values = options.values && toFormValues(options.values);
    const path = `${pathOf(name)}/actions`;
    const fields = { execution, component, sequence, digest, values, actionId };
    const ask = async (waitMs: number, limit: Limit): Promise<Reply> => {
      const call = { ...post(path, { ...fields, wait: `${waitMs}ms` }), waitMs };
      const { status, ...outcome } = await connection.call<ActOutcome>(call, limit);
      return { ...outcome, requestId: actionId, status: status === "accepted" ? "completed" : status };
    };
    return await awaitReply(connection, actionId, connection.limit(options), ask);
  }

  #get<T>(label: string, path: string, options: ViewOptions): Promise<T> {
    checkOptions(label, options, ["execution", ...CALL_OPTIONS]);
    return this.#connection.call(
      get(path, { execution: options.execution }),
      this.#connection.limit(options),
    );
  }
}
