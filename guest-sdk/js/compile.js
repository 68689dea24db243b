// Compiles `src` and the npm packages that it imports into one JSON file, which `loom` embeds.
// Usage: node compile.js OUTPUT
//
// Each of these files becomes a module that can be loaded by name:
//
// - `src/globals/*.ts`. Each export is a global. A name with dots, such as "Date.prototype.toLocaleString",
//   is a property of a global.
// - `src/node/**/*.ts`, except for `src/node/internal`. Each file is the Node module of that name.
// - `main.ts`, `index.ts` and `commonjs.ts`.
//
// Code that several of them share goes into chunks, so a script can leave out what it does not use.

import { readdirSync, writeFileSync } from "node:fs";
import { posix } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const SOURCES = fileURLToPath(new URL("src", import.meta.url));
/** esbuild names its outputs under this folder, but writes nothing there. */
const OUTPUT_FOLDER = "out";

const files = readdirSync(SOURCES, { recursive: true, encoding: "utf8" }).toSorted();
const entryPoints = files.filter((file) =>
  /^(main|index|commonjs|globals\/[^/]+|node\/(?!internal\/).+)(?<!\.d)\.ts$/.test(file),
);

/** Gives the packages in the SDK the same Node modules that scripts get. */
const nodeModules = {
  name: "node-modules",
  setup(bundler) {
    bundler.onResolve({ filter: /^(node:)?[\w/]+$/ }, ({ path }) => {
      // A final slash asks for npm's substitute for the module, which the SDK does not need.
      const file = `node/${path.replace(/^node:|\/$/g, "")}.ts`;
      return entryPoints.includes(file) ? { path: `${SOURCES}/${file}` } : undefined;
    });
  },
};

const { outputFiles, metafile } = await build({
  absWorkingDir: SOURCES,
  entryPoints,
  outdir: OUTPUT_FOLDER,
  plugins: [nodeModules],
  bundle: true,
  splitting: true,
  format: "esm",
  minifyWhitespace: true,
  // Scripts can see the names of classes and functions.
  keepNames: true,
  metafile: true,
  write: false,
});

/** Returns the name under which the interpreter loads an output. */
function moduleName(output) {
  return `loom:${posix.relative(OUTPUT_FOLDER, output)}`;
}

const globals = {};
for (const [output, { exports }] of Object.entries(metafile.outputs)) {
  if (!output.startsWith(`${OUTPUT_FOLDER}/globals/`)) continue;
  for (const name of exports) globals[name] = moduleName(output);
}

/** Lists the modules that `code` loads by name, or through a global. */
function lazyNeeds(code) {
  const words = code.match(/(?<![.\w$"'`])[\w$]+(?![\w$"'`])/g) ?? [];
  const throughGlobals = words.filter((word) => Object.hasOwn(globals, word)).map((word) => globals[word]);
  const byName = code.match(/loom:[\w/-]+\.js/g) ?? [];
  return [...new Set([...throughGlobals, ...byName])];
}

const modules = {};
for (const { path, text } of outputFiles) {
  const output = posix.relative(SOURCES, path);
  const imports = {};
  for (const { path: imported } of metafile.outputs[output].imports) {
    const relative = posix.relative(posix.dirname(output), imported);
    imports[relative.startsWith(".") ? relative : `./${relative}`] = moduleName(imported);
  }
  modules[moduleName(output)] = {
    code: text,
    imports,
    exports: metafile.outputs[output].exports,
    lazyNeeds: lazyNeeds(text),
    needsFullInterpreter: /\b__loom\.(intl|crypto)\b/.test(text),
  };
}

writeFileSync(process.argv[2], JSON.stringify({ modules, globals }));
