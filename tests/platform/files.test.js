// Tests `node:fs` in a tool that has `dirs`, which a case file cannot have.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { Project } from "./project.js";

const MANIFEST = `
  name = "files"
  flows.main = { module = "main.js", tools = ["files"] }
  [tools.files]
  module = "main.js"
  dirs = [{ host = "in", guest = "/in" }, { host = "out", guest = "/out", writable = true }]`;

const SCRIPT = `
  import fs from "node:fs";
  import { readFile, writeFile } from "node:fs/promises";
  import { pipeline } from "node:stream/promises";
  import { promisify } from "node:util";
  import { flow, tool } from "loom";

  const code = (error) => error.code;

  export const files = tool("files", async () => {
    await writeFile("/out/hex", "c3a9", "hex");
    await pipeline(fs.createReadStream("/in/text", { start: 1, end: 3 }), fs.createWriteStream("/out/part"));
    return {
      text: await promisify(fs.readFile)(new URL("file:///in/text"), "utf8"),
      names: fs.readdirSync("/out"),
      exists: ["/in", "/in/text", "/in/text/below", "/in/missing"].map(fs.existsSync),
      errors: [
        await readFile("/in").catch(code),
        await fs.createReadStream("/in/missing").toArray().catch(code),
        await writeFile("/in/text", "").catch(code),
        await writeFile("/out/hex", "", { flag: "a" }).catch(code),
      ],
    };
  });

  export const main = flow("main", (ctx) => ctx.step(files, null));`;

test("node:fs reads and writes a tool's folders", async (t) => {
  const project = new Project({
    "loom.toml": MANIFEST,
    "main.js": SCRIPT,
    "in/text": "hello",
    "out/hex": "old",
  });
  t.after(() => project.remove());
  const { ok, stdout, stderr } = await project.loom("run", "main", "--json");
  assert(ok, stderr);
  assert.deepEqual(JSON.parse(stdout).output, {
    text: "hello",
    names: ["hex", "part"],
    exists: [true, true, false, false],
    errors: ["EISDIR", "ENOENT", "EPERM", "ERR_NOT_SUPPORTED"],
  });
  const written = ["out/hex", "out/part"].map((name) => fs.readFileSync(project.path(name), "utf8"));
  assert.deepEqual(written, ["é", "ell"]);
});
