// Tests that JavaScript gives the same results in Loom as on Node.
//
// A case file, `NAME.js`, is an ES module. Each function that it exports is a case, which receives the `{ url }`
// of a mock (see `mock.js`) and returns JSON. The default export of `NAME.routes.js` adds routes to that mock.
//
// A case runs on Node, in a tool and in a flow, and the flow is then replayed. A case fails if it throws.
//
// - A case with an `expected` property is compared with that value, and does not run on Node.
// - A case does not run in a flow if it has a true `needsNetwork` property, or if its file exports one.
//
// `CASES=a,b` chooses case files by name, and `ONLY=pattern` chooses cases by a regular expression.
// `VERBOSE=1` shows what the cases print.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { startMock } from "./mock.js";
import { execute, Project } from "./project.js";
import { PROGRESS_PREFIX } from "./run-cases.js";

const ROUTES_SUFFIX = ".routes.js";
const EXECUTION_ID = "cases";

function sibling(name) {
  return fileURLToPath(new URL(name, import.meta.url));
}

function projectFiles(caseFile, url) {
  const script = `
    import { flow, tool } from "loom";
    import * as cases from ${JSON.stringify(caseFile)};
    import { runCases } from ${JSON.stringify(sibling("run-cases.js"))};

    export const inTool = tool("in-tool", (_, { names, url }) => runCases(cases, names, url));

    export const main = flow("main", async (ctx, { toolCases, flowCases, url }) => ({
      tool: await ctx.step(inTool, { names: toolCases, url }),
      flow: await runCases(cases, flowCases, url),
    }));`;
  // An idempotent tool that crashes fails its step. Any other tool would leave the step in doubt.
  const manifest = `
    name = "cases"
    limits = { cpu = "5m" }
    flows.main = { module = "main.js", tools = ["in-tool"] }
    tools.in-tool = { module = "main.js", egress = ["${url}"], idempotent = true, retry = { max-attempts = 1 } }`;
  return { "main.js": script, "loom.toml": manifest };
}

/** Fails if a program failed. The message names the last case that the program started. */
function assertRan(what, { ok, stdout, stderr }) {
  const lines = stderr.split("\n");
  const printed = lines.filter((line) => !line.includes(PROGRESS_PREFIX)).join("\n");
  const progress = lines.findLast((line) => line.includes(PROGRESS_PREFIX)) ?? "before the first case";
  assert(ok, `${what} failed (${progress}):\n${printed}\n${stdout}`);
  if (process.env.VERBOSE) console.log(`${what} printed:\n${printed}`);
}

/** Returns `{ name, needsNetwork, outcome }` for each case. */
async function runOnNode(caseFile, url, project) {
  const output = project.path("node.json");
  const args = [sibling("on-node.js"), caseFile, url, process.env.ONLY ?? "", output];
  // Loom has this time zone and this locale on every machine.
  const env = { TZ: "UTC", LC_ALL: "en_US.UTF-8" };
  assertRan("Node", await execute(process.execPath, args, { env }));
  return JSON.parse(fs.readFileSync(output, "utf8"));
}

/** Returns the outcomes of the cases in the `tool` and in the `flow`. */
async function runInLoom(expectations, url, project) {
  const toolCases = expectations.map(({ name }) => name);
  const flowCases = expectations.filter(({ needsNetwork }) => !needsNetwork).map(({ name }) => name);
  const input = JSON.stringify({ toolCases, flowCases, url });
  const run = await project.loom("run", "main", "--id", EXECUTION_ID, "--input", input, "--json");
  assertRan("`loom run`", run);
  const { output } = JSON.parse(run.stdout);
  return { tool: JSON.parse(output.tool), flow: JSON.parse(output.flow) };
}

function assertSame(place, actual, expected) {
  if (expected.error) assert.fail(`the case threw on Node: ${expected.error}`);
  if (actual.error) assert.fail(`the case threw in ${place}: ${actual.error}`);
  try {
    assert.deepEqual(JSON.parse(actual.json), JSON.parse(expected.json));
  } catch (difference) {
    assert.fail(`the result in ${place} (+) is not the expected result (-):\n${difference.message}`);
  }
}

async function testCaseFile(t, caseFile) {
  const routesFile = caseFile.replace(/\.js$/, ROUTES_SUFFIX);
  const routes = fs.existsSync(routesFile) ? (await import(pathToFileURL(routesFile))).default : {};
  const mock = await startMock(routes);
  t.after(() => mock.close());
  const project = new Project(projectFiles(caseFile, mock.url));
  t.after(() => project.remove());

  const expectations = await runOnNode(caseFile, mock.url, project);
  assert(expectations.length > 0, "the file has no case to run");
  mock.reset();
  const outcomes = await runInLoom(expectations, mock.url, project);
  for (const { name, needsNetwork, outcome } of expectations) {
    await t.test(name, () => {
      assertSame("a tool", outcomes.tool[name], outcome);
      if (!needsNetwork) assertSame("a flow", outcomes.flow[name], outcome);
    });
  }
  if (expectations.every(({ needsNetwork }) => needsNetwork)) return;
  // The flow's output holds its results, so a replay that computes other results does not match the log.
  await t.test("the flow replays", async () => {
    assertRan("`loom replay`", await project.loom("replay", EXECUTION_ID));
  });
}

/** True unless `CASES` is set and does not list `name`. */
export function isChosen(name) {
  return !process.env.CASES || process.env.CASES.split(",").includes(name);
}

/** Defines a test for each case file in `folder`, which is a `file:` URL. */
export function testCaseFiles(folder) {
  for (const file of fs.readdirSync(folder).toSorted()) {
    const name = path.basename(file, ".js");
    if (!file.endsWith(".js") || file.endsWith(ROUTES_SUFFIX) || !isChosen(name)) continue;
    test(name, (t) => testCaseFile(t, path.join(fileURLToPath(folder), file)));
  }
}
