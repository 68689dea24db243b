// Servers in scratch folders, and a browser to look at them with.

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

/** It only turns a hang into a failure. */
export const PATIENCE = 120_000;

assert(process.env.LOOM, "set LOOM to the path of the loom binary");
const binary = path.resolve(process.env.LOOM);
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("LOOM_")));

export class Project {
  folder = fs.mkdtempSync(path.join(tmpdir(), "loom-inspector-"));

  /** With `sibling`, it starts from the code which that has compiled. */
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

  /** Runs a command, which may leave its execution parked. */
  async loom(...args) {
    const result = await promisify(execFile)(binary, args, { cwd: this.folder, env }).catch((error) => {
      if (error.code !== 3) throw error;
      return error;
    });
    return result.stdout.trim();
  }

  /** Edits the store, for what no command does. */
  sql(statement) {
    const script =
      "import sqlite3, sys; sqlite3.connect(sys.argv[1], 60, isolation_level=None).execute(sys.argv[2])";
    execFileSync("python3", ["-c", script, this.path(".loom/loom.db"), statement]);
  }

  /** Replaces some text in one of its files, and deploys. */
  redeploy(name, from, to) {
    fs.writeFileSync(this.path(name), fs.readFileSync(this.path(name), "utf8").replace(from, to));
    return this.loom("deploy");
  }

  async serve() {
    const options = { cwd: this.folder, env, stdio: ["ignore", "ignore", "pipe"] };
    this.server = spawn(binary, ["serve", "--listen", "127.0.0.1:0"], options);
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

  /** Gives the text of an answer. A body makes it a POST. */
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

  async park(flow, id, input) {
    await this.start(flow, id, input);
    const deadline = Date.now() + PATIENCE;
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

export function launch() {
  const places = process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, "chromium"));
  const executablePath = places.find((place) => fs.existsSync(place));
  assert(executablePath, "chromium is not on PATH: apt-get install chromium");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
