// Runs real npm packages in Loom and on Node. `../harness.js` explains the cases.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { testCaseFiles } from "../harness.js";
import { Project } from "../project.js";

const CASES = new URL("cases/", import.meta.url);

function read(path, base = import.meta.url) {
  return fs.readFileSync(new URL(path, base), "utf8");
}

const { dependencies } = JSON.parse(read("package.json"));

test("the pinned versions are installed", () => {
  for (const [name, version] of Object.entries(dependencies)) {
    assert.equal(JSON.parse(read(`node_modules/${name}/package.json`)).version, version, name);
  }
});

test("the cases import exactly the pinned packages", () => {
  const sources = fs.readdirSync(CASES).map((file) => read(file, CASES));
  const imports = sources.join("\n").matchAll(/ from "((?:@[\w.-]+\/)?\w[\w.-]*)[/"]/g);
  assert.deepEqual(new Set(Array.from(imports, ([, name]) => name)), new Set(Object.keys(dependencies)));
});

test("the manual lists exactly the pinned packages and versions", () => {
  const section = read("../../../docs/packages.md")
    .split(/^## /m)
    .find((text) => text.startsWith("npm\n"));
  const rows = section.matchAll(/^\| `([^`]+)` \| (\d\S*) \|/gm);
  const listed = Array.from(rows, ([, name, version]) => `${name}@${version}`);
  const pinned = Object.entries(dependencies).map(([name, version]) => `${name}@${version}`);
  assert.deepEqual(listed.toSorted(), pinned.toSorted());
});

// The example calls Stripe's own host, so this test only loads it. The cases make the same call to a mock.
test("the manual's example loads", async (t) => {
  const module = JSON.stringify(fileURLToPath(new URL("manual.js", import.meta.url)));
  const project = new Project({ "loom.toml": `tools.charge = { module = ${module} }` });
  t.after(() => project.remove());
  const checked = await project.loom("check");
  assert(checked.ok, checked.stderr);
  assert.match(checked.stdout, /charge/);
});

testCaseFiles(CASES);
