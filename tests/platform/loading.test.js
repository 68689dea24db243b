// Tests how Loom finds and loads modules. The packages here are made up, so each test writes its own files.

import assert from "node:assert/strict";
import { test } from "node:test";
import { isChosen } from "./harness.js";
import { execute, Project } from "./project.js";

const skip = !isChosen("loading");

/** Returns the files of the package `name`. */
function npmPackage(name, manifest, files) {
  const all = { "package.json": JSON.stringify({ name, ...manifest }), ...files };
  return Object.fromEntries(
    Object.entries(all).map(([file, text]) => [`node_modules/${name}/${file}`, text]),
  );
}

function newProject(t, files) {
  const project = new Project(files);
  t.after(() => project.remove());
  return project;
}

function parseOutput({ ok, stdout, stderr }) {
  assert(ok, stderr + stdout);
  return JSON.parse(stdout);
}

const COMPILED =
  "Object.defineProperty(exports, '__esModule', { value: true }); exports.default = 1; exports.a = 2;";

test("modules load as on Node", { skip }, async (t) => {
  const project = newProject(t, {
    "package.json": '{ "type": "module" }',
    "first.js": "globalThis.order = ['first']; export {};",
    "second.cjs": "order.push('second'); exports.second = true;",
    "compiled.cjs": COMPILED,
    "namespace.mjs": "import * as all from './compiled.cjs'; export default [all.default.default, all.a];",
    "a.cjs": "exports.early = 1; exports.seenByB = require('./b.cjs').seen; exports.late = 2;",
    "b.cjs": "exports.seen = [Object.keys(require('./a.cjs')), module.parent.filename.endsWith('/a.cjs')];",
    "lib/about.cjs": `"use strict";
      const attempt = (run) => { try { return run(); } catch (error) { return error.code; } };
      module.exports = {
        isStrict: (function () { return this; })() === undefined,
        location: [__filename.slice(__dirname.length), __dirname.endsWith("/lib"), module.loaded],
        isMain: require.main === module,
        resolved: require.resolve("../a.cjs").endsWith("/a.cjs"),
        unresolved: attempt(() => require.resolve("absent")),
        builtin: require("node:process") === process && require("process") === process,
        byTemplate: require(\`../a.cjs\`).late,
        byAlias: ((aliasedRequire) => aliasedRequire("../b.cjs").seen[0])(require),
        byPattern: ["de", "fr", "xx"].map((name) => attempt(() => require("../words/" + name).yes)),
      };`,
    "words/de.json": '{ "yes": "ja" }',
    "words/fr.json": '{ "yes": "oui" }',
    "words/broken.js": "this is not JavaScript",
    "handlers/on-paid.js": "export default 'paid';",
    ...npmPackage(
      "optional",
      {},
      {
        "index.js":
          "try { require('absent'); } catch (error) { exports.code = error.code; } exports.unused = () => require('./addon.node');",
        "index.ts": "export const code = 'the source, not the build';",
        "addon.node": "\0\0 not a script",
      },
    ),
    ...npmPackage(
      "lazy",
      { type: "module" },
      {
        "index.js": "export default () => import('./extra.js').then(() => 'loaded', () => 'failed');",
        "extra.js": "import 'absent';",
      },
    ),
    ...npmPackage("node-only", { exports: { node: "./node.js" } }, { "node.js": "module.exports = 'node';" }),
    "main.js": `
      import "./first.js";
      import { second } from "./second.cjs";
      import compiled, { a } from "./compiled.cjs";
      import namespace from "./namespace.mjs";
      import cycle from "./a.cjs";
      import about from "./lib/about.cjs";
      import optional from "optional";
      import lazy from "lazy";
      import nodeOnly from "node-only";
      import { createRequire } from "node:module";
      const require = createRequire(import.meta.url);
      const event = "paid";
      export default async () => ({
        order, second, compiled, a, namespace, cycle, about, optional: optional.code, nodeOnly,
        lazy: await lazy(),
        required: require("./words/de.json"),
        url: [import.meta.url.startsWith("file:///"), import.meta.url.endsWith("/main.js")],
        handler: (await import(\`./handlers/on-\${event}.js\`)).default,
      });`,
    "on-node.js": "import main from './main.js'; console.log(JSON.stringify(await main()));",
  });
  const expected = parseOutput(await execute(process.execPath, [project.path("on-node.js")]));
  assert.deepEqual(parseOutput(await project.loom("run", "main.js", "--json")).output, expected);
});

test("a script gets the build of a package that can run in Loom", { skip }, async (t) => {
  const builds = { "node.js": "module.exports = 'node';", "web.js": "module.exports = 'web';" };
  const project = newProject(t, {
    ...npmPackage("edge", { exports: { "edge-light": "./web.js", default: "./node.js" } }, builds),
    ...npmPackage("browser", { main: "node.js", browser: "web.js" }, builds),
    ...npmPackage("dom", { main: "node.js", browser: "web.js" }, { ...builds, "web.js": "new DOMParser();" }),
    ...npmPackage(
      "emptied",
      { type: "module", browser: { fs: false } },
      {
        "index.js": "import { readFile } from 'fs'; export default typeof readFile;",
      },
    ),
    ...npmPackage(
      "lacking",
      { type: "module" },
      {
        "index.js": "import { futureFeature } from 'node:module'; export default () => futureFeature();",
      },
    ),
    ...npmPackage(
      "xhr",
      { main: "node.js", browser: "web.js" },
      { ...builds, "web.js": "new XMLHttpRequest();" },
    ),
    ...npmPackage(
      "split",
      { main: "cjs/a.js", module: "es/a.js", browser: { "./es/a.js": "./es/web.js" } },
      {
        "cjs/a.js": "exports.build = 'node';",
        "es/a.js": "export const build = 'node';",
        "es/web.js": "export const build = 'web';",
      },
    ),
    "compiled.cjs": COMPILED,
    "private.json": '"private"',
    "main.ts": `
      import edge from "edge";
      import browser from "browser";
      import dom from "dom";
      import xhr from "xhr";
      import emptied from "emptied";
      import lacking from "lacking";
      import compiled from "./compiled.cjs";
      const name = "private";
      export default async () => ({
        edge, browser, dom, xhr, emptied, compiled,
        split: require("split").build,
        lacking: await Promise.try(lacking).catch((error) => error.message),
        sibling: await import(\`./\${name}.json\`).then(() => "bundled", () => "left out"),
      });`,
  });
  assert.deepEqual(parseOutput(await project.loom("run", "main.ts", "--json")).output, {
    edge: "web",
    browser: "web",
    dom: "node",
    xhr: "node",
    split: "web",
    emptied: "undefined",
    compiled: 1,
    lacking: "`futureFeature` of node:module is not available in Loom",
    sibling: "left out",
  });
});

test("a name that a CommonJS module lacks cannot be imported", { skip }, async (t) => {
  const project = newProject(t, {
    "old.cjs": "exports.a = 1;",
    "main.js": "import { b } from './old.cjs'; export default () => b;",
  });
  const { ok, stderr } = await project.loom("run", "main.js");
  assert(!ok);
  assert.match(stderr, /old\.cjs does not export `b`/);
});
