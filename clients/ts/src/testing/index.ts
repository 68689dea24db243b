// `loom-client/testing`: runs a project's real flows in a server in memory, with mocked tools and skipped time.

import { fileURLToPath } from "node:url";
import type { ApiShape, InputOf, OutputOf, ToolDefinition, ToolOf, UntypedApi } from "../api.ts";
import { Client } from "../client.ts";
import { get } from "../connection.ts";
import { Failure, hasCode } from "../errors.ts";
import { checkOptions, nameOf } from "../options.ts";
import { toWireFailure } from "../tasks.ts";
import { type Duration, millis, type Time } from "../time.ts";
import type { Handler } from "../worker/context.ts";
import { Worker } from "../worker/worker.ts";
import { TestConnection } from "./connection.ts";
import { type ServerProcess, spawnServer } from "./process.ts";

const MOCK_QUEUE = "mocks";
/** A mock may wait for another mock, so they should all be able to run at once. */
const MOCK_CONCURRENCY = 10_000;

/** The function that stands in for a tool. It is given the same arguments as a worker's handler. */
export type Mock<Api extends ApiShape, Tool> = Handler<
  InputOf<ToolOf<Api, Tool>>,
  OutputOf<ToolOf<Api, Tool>>
>;

export type Mocks<Api extends ApiShape> = { [Name in keyof Api["tools"]]?: Mock<Api, Name> } & {
  [name: string]: Handler | undefined;
};

export interface TestServerOptions<Api extends ApiShape = UntypedApi> {
  /** The project's manifest or folder. The default is the current folder. */
  manifest?: string | URL | undefined;
  /** Mocks by the names of their tools. A pure tool, or a worker's tool, is mocked only if it is named here. */
  mocks?: Mocks<Api> | undefined;
  /** The time that the server's clock starts at. The default is now. */
  startTime?: Time | undefined;
  /** The first value of `TestServer.skipsTime`. The default is true. */
  skipsTime?: boolean | undefined;
  /** The path of `loom`. The default is the environment variable `LOOM_BIN`, or else `loom` on the PATH. */
  binary?: string | undefined;
}

export class TestServer<Api extends ApiShape = UntypedApi> {
  /** Builds and deploys the project. No tool that has effects runs, so nothing reaches the network. */
  static async start<Api extends ApiShape = UntypedApi>(
    options: NoInfer<TestServerOptions<Api>> = {},
  ): Promise<TestServer<Api>> {
    checkOptions("a test server", options, ["manifest", "mocks", "startTime", "skipsTime", "binary"]);
    const { manifest, startTime } = options;
    const mocks = new Map<string, Handler>();
    for (const [name, mock] of Object.entries(options.mocks ?? {})) mocks.set(name, checkMock(name, mock));
    const args = [...mocks.keys()].map((name) => `--mock=${name}`);
    if (startTime !== undefined) args.push(`--start-time=${new Date(startTime).toISOString()}`);
    if (manifest !== undefined)
      args.push("--", typeof manifest === "string" ? manifest : fileURLToPath(manifest));

    const child = await spawnServer(options.binary ?? (process.env.LOOM_BIN || "loom"), args);
    const server = new TestServer<Api>(child, mocks);
    server.skipsTime = options.skipsTime ?? true;
    try {
      await server.#serveMocks();
    } catch (error) {
      await server.stop();
      throw error;
    }
    return server;
  }

  /** A client whose waits skip time. Give it to the code under test, and to any real worker. */
  readonly client: Client<Api>;
  readonly url: string;
  readonly token: string;
  readonly #process: ServerProcess;
  readonly #connection: TestConnection;
  readonly #firstMocks: ReadonlyMap<string, Handler>;
  #mocks: Map<string, Handler>;
  #mockableTools: string[] = [];

  private constructor(child: ServerProcess, mocks: Map<string, Handler>) {
    this.url = child.url;
    this.token = child.token;
    this.#process = child;
    this.#connection = new TestConnection({ url: child.url, token: child.token });
    this.client = new Client(this.#connection);
    this.#firstMocks = mocks;
    this.#mocks = new Map(mocks);
    void child.exited.then((why) => this.#connection.close(why));
  }

  /** While this is true, time jumps from timer to timer whenever `client` waits for a result, a reply or a gate. */
  get skipsTime(): boolean {
    return this.#connection.skipsTime;
  }

  set skipsTime(value: boolean) {
    this.#connection.skipsTime = value;
  }

  /** Replaces the mock of a tool, which is given by its name or its definition. */
  mock<Tool extends string | ToolDefinition>(tool: Tool, mock: Mock<Api, Tool>): void {
    const name = nameOf(tool);
    // The tools of an MCP server are named after their server.
    if (!this.#mockableTools.some((known) => name === known || name.startsWith(`${known}.`))) {
      throw new TypeError(
        `\`${name}\` is not one of the mocked tools (${this.#mockableTools.join(", ") || "there are none"}); ` +
          "to mock a pure tool or a worker's tool, name it in the `mocks` of TestServer.start",
      );
    }
    this.#mocks.set(name, checkMock(name, mock));
  }

  /** Goes back to the mocks that the server was started with. */
  resetMocks(): void {
    this.#mocks = new Map(this.#firstMocks);
  }

  /** Moves time forward, and runs everything that falls due, in order. `advance(0)` only waits until the server is idle. */
  async advance(duration: Duration): Promise<void> {
    await this.#connection.clock({ advance: `${millis("duration", duration)}ms` });
  }

  /** Returns the time on the server's clock. */
  async now(): Promise<Date> {
    return new Date((await this.#connection.clock({})).now);
  }

  /** Stops the server, and discards everything that it has stored. */
  async stop(): Promise<void> {
    this.#connection.close("the test server has been stopped");
    this.#process.stop();
    await this.#process.exited;
  }

  async #serveMocks(): Promise<void> {
    const connection = this.#connection;
    type Interfaces = { workers: { tool: string; queue: string }[] };
    const { workers } = await connection.call<Interfaces>(get("/v1/interfaces"), connection.limit());
    this.#mockableTools = workers.filter(({ queue }) => queue === MOCK_QUEUE).map(({ tool }) => tool);
    if (this.#mockableTools.length === 0) return;
    const runMock: Handler = (ctx, input) => this.#runMock(ctx, input);
    const worker = new Worker(new Client(connection), {
      queue: MOCK_QUEUE,
      tools: Object.fromEntries(this.#mockableTools.map((name) => [name, runMock])),
      fallback: runMock,
      concurrency: MOCK_CONCURRENCY,
      stopOn: [],
      onWarning: (warning) => {
        if (!hasCode(warning.cause, "closed", "unreachable")) console.warn(`loom mocks: ${warning.message}`);
      },
    });
    // The worker ends when the connection closes. The test's own calls report why it closed.
    worker.run().catch(() => {});
  }

  async #runMock(...[ctx, input]: Parameters<Handler>): Promise<unknown> {
    const mock = this.#mocks.get(ctx.tool);
    if (!mock) {
      const message = `the tool \`${ctx.tool}\` has no mock; give it one with \`mock("${ctx.tool}", …)\``;
      throw Failure.permanent("no_mock", message);
    }
    try {
      return await mock(ctx, input);
    } catch (error) {
      if (error instanceof Failure) throw error;
      // The step would otherwise be in doubt, and a failed assertion in a mock would look like a hang.
      throw Failure.permanent("error", toWireFailure(error).message);
    }
  }
}

function checkMock(name: string, mock: unknown): Handler {
  if (typeof mock !== "function") throw new TypeError(`the mock of \`${name}\` must be a function`);
  return mock as Handler;
}
