// Runs `loom test-server`. The server exits when its standard input closes, so it never outlives a test runner.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

/** How much of the end of the server's log is kept for error messages. */
const KEPT_LOG_LENGTH = 8000;

export interface ServerProcess {
  url: string;
  token: string;
  /** Resolves when the server has exited, with a description of how. */
  exited: Promise<string>;
  stop(): void;
}

export async function spawnServer(binary: string, args: string[]): Promise<ServerProcess> {
  // These would point the command at a real server or store.
  const { LOOM_SERVER: _server, LOOM_TOKEN: _token, LOOM_DATABASE_URL: _database, ...env } = process.env;
  const child = spawn(binary, ["test-server", ...args], { env, stdio: "pipe" });
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => (log = (log + text).slice(-KEPT_LOG_LENGTH)));
  // Closing the input of a server that has already exited is not a problem.
  child.stdin.on("error", () => {});
  const exited = new Promise<string>((resolve) => {
    child.on("error", (error) =>
      resolve(
        `cannot run \`${binary}\`: ${error.message}; put \`loom\` on PATH, or set LOOM_BIN to its path`,
      ),
    );
    child.on("close", (code, signal) =>
      resolve(`\`loom test-server\` exited with ${signal ?? code}\n${log}`),
    );
  });
  const stop = (): void => void child.stdin.end();
  const firstLine = await new Promise<string>((resolve, reject) => {
    createInterface(child.stdout).once("line", resolve);
    void exited.then((why) => reject(new Error(why.trimEnd())));
  });
  try {
    const { url, token } = JSON.parse(firstLine);
    return { url, token, exited, stop };
  } catch {
    stop();
    throw new Error(`\`${binary} test-server\` printed this instead of its address: ${firstLine}`);
  }
}
