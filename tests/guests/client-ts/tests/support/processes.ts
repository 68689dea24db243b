// A real server and real workers, as processes that a test can kill.

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { expect } from "vitest";
import { Proxy } from "./proxy.ts";
import { eventually } from "./waiting.ts";

const LOOM = process.env.LOOM_BIN ?? "loom";

export class Process {
  /** Every line of standard output and standard error. */
  readonly lines: string[] = [];
  /** Resolves to the exit code, or to the signal that ended the process. */
  readonly exited: Promise<number | string>;
  readonly #child: ChildProcess;

  constructor(program: string, args: string[], variables: Record<string, string> = {}) {
    const child = spawn(program, args, { env: { ...process.env, ...variables } });
    for (const input of [child.stdout, child.stderr]) {
      createInterface(input).on("line", (line) => this.lines.push(line));
    }
    this.exited = once(child, "close").then(([code, signal]) => signal ?? code);
    this.#child = child;
  }

  /** Waits for a line that contains `part`, and returns it. */
  says(part: string): Promise<string> {
    return eventually(() => {
      expect(this.lines.join("\n")).toContain(part);
      return this.lines.find((line) => line.includes(part))!;
    });
  }

  tell(line: string): void {
    this.#child.stdin!.write(`${line}\n`);
  }

  signal(name: NodeJS.Signals): void {
    this.#child.kill(name);
  }

  async kill(): Promise<void> {
    this.signal("SIGKILL");
    await this.exited;
  }
}

/** `loom serve` on the project's data folder, behind a proxy. */
export class Server {
  readonly proxy = new Proxy();
  token = "";
  #process: Process | undefined;

  async deployAndStart(): Promise<void> {
    execFileSync(LOOM, ["deploy"], { stdio: "pipe" });
    await this.proxy.listen();
    await this.start();
  }

  async start(): Promise<void> {
    this.#process = new Process(LOOM, ["serve", "--listen", "127.0.0.1:0"]);
    this.proxy.target = JSON.parse(await this.#process.says('"url"')).url;
    this.token = readFileSync(".loom/token", "utf8").trim();
  }

  async kill(): Promise<void> {
    this.proxy.target = undefined;
    await this.#process?.kill();
  }
}
