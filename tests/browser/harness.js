// Runs Loom projects in temporary folders, and launches the browser that the tests drive.

import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

/** How long a test waits for anything. Its only purpose is to turn a hang into a failure. */
export const TIMEOUT_MS = 120_000;

assert(process.env.LOOM, "set LOOM to the path of the loom binary");
const binary = path.resolve(process.env.LOOM);
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("LOOM_")));

/** A command exits with this code if its execution is left waiting. */
const EXIT_SUSPENDED = 3;

/** A copy of the test project in a temporary folder, with its own store and server. */
export class Project {
  folder = fs.mkdtempSync(path.join(tmpdir(), "loom-inspector-"));

  /** If `sibling` is given, the new project shares that project's cache of compiled code. */
  constructor(sibling) {
    for (const file of ["loom.toml", "flows.ts"]) {
      fs.copyFileSync(fileURLToPath(new URL(file, import.meta.url)), this.path(file));
    }
    fs.mkdirSync(this.path("signals"));
    if (!sibling) return;
    fs.mkdirSync(this.path(".loom"));
    fs.symlinkSync(sibling.path(".loom/cache"), this.path(".loom/cache"));
  }

  path(name) {
    return path.join(this.folder, name);
  }

  /** Runs a `loom` command and returns its output. An execution that is left waiting is not an error. */
  async loom(...args) {
    const result = await promisify(execFile)(binary, args, { cwd: this.folder, env }).catch((error) => {
      if (error.code !== EXIT_SUSPENDED) throw error;
      return error;
    });
    return result.stdout.trim();
  }

  /** Edits the store directly, to set up a state that no command produces. */
  sql(statement) {
    const script =
      "import sqlite3, sys; sqlite3.connect(sys.argv[1], 60, isolation_level=None).execute(sys.argv[2])";
    execFileSync("python3", ["-c", script, this.path(".loom/loom.db"), statement]);
  }

  /** Replaces the first occurrence of `from` in one of the project's files, and deploys. */
  redeploy(name, from, to) {
    fs.writeFileSync(this.path(name), fs.readFileSync(this.path(name), "utf8").replace(from, to));
    return this.loom("deploy");
  }

  /** Starts a server on a free port, and sets `url` and `token`. */
  async serve(...args) {
    const options = { cwd: this.folder, env, stdio: ["ignore", "ignore", "pipe"] };
    this.server = spawn(binary, ["serve", "--listen", "127.0.0.1:0", ...args], options);
    const log = [];
    this.url = await new Promise((resolve, reject) => {
      this.server.on("close", () => reject(new Error(`the server stopped:\n${log.join("\n")}`)));
      createInterface(this.server.stderr).on("line", (line) => {
        log.push(line);
        const url = /http:\/\/127\.0\.0\.1:\d+/.exec(line);
        if (url) resolve(url[0]);
      });
    });
    this.token = fs.readFileSync(this.path(".loom/token"), "utf8").trim();
  }

  /** Calls the API and returns the response's text. The request is a POST if it has a body. */
  async call(route, body) {
    const response = await fetch(`${this.url}/v1/${route}`, {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${this.token}` },
      body: typeof body === "object" ? JSON.stringify(body) : body,
    });
    const text = await response.text();
    assert(response.ok, text);
    return text;
  }

  start(flow, id, input = null) {
    return this.call("executions", { flow, id, input });
  }

  async startUntilSuspended(flow, id, input) {
    await this.start(flow, id, input);
    const deadline = Date.now() + TIMEOUT_MS;
    while ((await this.state(id)).status !== "suspended") assert(Date.now() < deadline, `${id} never parked`);
  }

  async state(id) {
    return JSON.parse(await this.call(`executions/${encodeURIComponent(id)}`));
  }

  async remove() {
    if (this.server?.kill("SIGKILL")) await once(this.server, "close");
    fs.rmSync(this.folder, { recursive: true, force: true });
  }
}

export function launchBrowser() {
  const candidates = process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, "chromium"));
  const executablePath = candidates.find((candidate) => fs.existsSync(candidate));
  assert(executablePath, "chromium is not on PATH: apt-get install chromium");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
