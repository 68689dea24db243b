// Runs the `loom` binary on a project in a temporary folder.
//
// `LOOM` is the path of the binary. `LOOM_TEST_CACHE` may name a folder of compiled code. By default, all runs of
// one binary share a folder under the system's temporary folder.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";

/** How long a test waits for a program. Its only purpose is to turn a hang into a failure. */
const TIMEOUT_MS = 600_000;
const MAX_OUTPUT_BYTES = 256 << 20;

/** Runs a program to its end, and returns `{ ok, stdout, stderr }`. */
export function execute(program, args, options) {
  return new Promise((resolve) => {
    const limits = { timeout: TIMEOUT_MS, killSignal: "SIGKILL", maxBuffer: MAX_OUTPUT_BYTES };
    execFile(program, args, { ...limits, ...options }, (error, stdout, stderr) => {
      // If the program chose no exit code, only the error says what happened.
      const cause = error && typeof error.code !== "number" ? `\n${error.signal ?? error.message}` : "";
      resolve({ ok: !error, stdout, stderr: stderr + cause });
    });
  });
}

function binary() {
  assert(process.env.LOOM, "set LOOM to the path of the loom binary");
  return path.resolve(process.env.LOOM);
}

function cacheFolder() {
  if (process.env.LOOM_TEST_CACHE) return path.resolve(process.env.LOOM_TEST_CACHE);
  const hash = createHash("sha256").update(binary()).digest("hex");
  return path.join(tmpdir(), `loom-test-cache-${hash.slice(0, 16)}`);
}

export class Project {
  folder = fs.mkdtempSync(path.join(tmpdir(), "loom-platform-"));

  /** `files` maps the name of each of the project's files to its text. */
  constructor(files) {
    for (const [name, text] of Object.entries(files)) {
      fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
      fs.writeFileSync(this.path(name), text);
    }
    fs.mkdirSync(cacheFolder(), { recursive: true, mode: 0o700 });
    fs.mkdirSync(this.path(".loom"));
    fs.symlinkSync(cacheFolder(), this.path(".loom/cache"));
  }

  path(name) {
    return path.join(this.folder, name);
  }

  /** Runs a `loom` command, and returns `{ ok, stdout, stderr }`. */
  loom(...args) {
    const variables = Object.entries(process.env).filter(([name]) => !name.startsWith("LOOM_"));
    return execute(binary(), args, { cwd: this.folder, env: Object.fromEntries(variables) });
  }

  remove() {
    fs.rmSync(this.folder, { recursive: true, force: true });
  }
}
