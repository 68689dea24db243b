// Tests that Python packages give the same results in Loom as on CPython. `python/suite.py` explains the cases.
//
// All the cases share one component. Its packages come from the virtual environment that `scripts/test` installs
// from `python/requirements.txt`, or from the one that `PYTHON_PACKAGES` names.
// `MODULES=a,b` chooses files in `python/cases`, and `ONLY=pattern` chooses cases by a regular expression.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { connect } from "node:net";
import path from "node:path";
import { pipeline } from "node:stream";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { createServer } from "node:tls";
import { fileURLToPath } from "node:url";
import { isChosen } from "./harness.js";
import { startMock } from "./mock.js";
import { execute, Project } from "./project.js";
import routes, { SECRET } from "./python/routes.js";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const SOURCES = path.join(ROOT, "tests/platform/python");
const PACKAGES = path.resolve(process.env.PYTHON_PACKAGES ?? path.join(ROOT, "target/python-packages"));
const CASE_MODULES = ["clients", "sockets", "services", "files", "libraries"];
const MODULES = process.env.MODULES?.split(",") ?? [
  ...CASE_MODULES,
  "failing",
  "isolation",
  "manual",
  "models",
];
const FLOWS = {
  runner: { run_cases: ["in_tool", "in_async_tool"] },
  failing: { failures: ["uncaught"] },
  isolation: { draws: ["draw_and_report"] },
  manual: { examples: ["total", "notify"] },
  models: { checkout: ["echo_checkout"], approval: [], lossy_values: ["renamed"] },
};
const TOOL_SETTINGS = {
  draw_and_report: 'dirs = [{ host = "reports", guest = "/tmp/reports", writable = true }]',
};
/** With an empty cache, the build compiles three Rust extensions. This limit only turns a hang into a failure. */
const TIMEOUT_MS = 3_600_000;

function assertRan({ ok, stdout, stderr }) {
  assert(ok, `${stderr}\n${stdout}`);
  return stdout;
}

/** Serves the mock over TLS, with a new certificate that it writes to `ca.pem`. Returns the server's URL. */
async function startTlsProxy(t, project, mock) {
  const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost
    -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE -keyout key.pem -out ca.pem`;
  assertRan(await execute("openssl", args.split(/\s+/), { cwd: project.folder }));
  const key = fs.readFileSync(project.path("key.pem"));
  const cert = fs.readFileSync(project.path("ca.pem"));
  const server = createServer({ key, cert }, (client) => {
    pipeline(client, connect(new URL(mock.url).port, "127.0.0.1"), client, () => client.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  return `https://localhost:${server.address().port}`;
}

/** Starts a server that accepts a PUT before it reads the body. A GET returns the size of that body. */
async function startEarlyServer(t) {
  const sizes = new Map();
  const server = http.createServer(async (request, response) => {
    if (request.method === "GET") return void response.end(JSON.stringify(await sizes.get(request.url)));
    const size = buffer(request).then((body) => body.length, String);
    sizes.set(request.url, size);
    response.writeHead(202).end("accepted");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

function writeProgram(project, egress) {
  fs.cpSync(SOURCES, project.folder, { recursive: true });
  fs.symlinkSync(PACKAGES, project.path(".venv"));
  fs.mkdirSync(project.path("reports"));
  const modules = ["runner", ...MODULES];
  const imports = modules.map((name) => `import ${CASE_MODULES.includes(name) ? "cases." : ""}${name}\n`);
  fs.writeFileSync(project.path("app.py"), imports.join(""));
  const manifest = ['name = "python"', 'limits = { cpu = "5m", memory = "1GiB" }'];
  for (const [flow, tools] of modules.flatMap((name) => Object.entries(FLOWS[name] ?? {}))) {
    manifest.push(`[flows.${flow}]\nmodule = "app.py"\ntools = ${JSON.stringify(tools)}`);
    for (const tool of tools) {
      manifest.push(`[tools.${tool}]\nmodule = "app.py"\negress = ${JSON.stringify(egress)}\nca = "ca.pem"`);
      manifest.push("idempotent = true\nretry = { max-attempts = 1 }");
      manifest.push(`secrets = [{ name = "TOKEN", hosts = ["${egress[0]}"] }]`, TOOL_SETTINGS[tool] ?? "");
    }
  }
  fs.writeFileSync(project.path("loom.toml"), manifest.join("\n"));
}

async function runOnCPython(project, addresses) {
  const modules = MODULES.filter((name) => CASE_MODULES.includes(name));
  if (modules.length === 0) return [];
  const authority = project.path("ca.pem");
  // Some packages keep settings in the home folder.
  const home = project.path(".home");
  fs.mkdirSync(home);
  const env = { HOME: home, TZ: "UTC", SSL_CERT_FILE: authority, REQUESTS_CA_BUNDLE: authority };
  const args = ["-B", "suite.py", modules.join(","), JSON.stringify(addresses)];
  const run = await execute(path.join(PACKAGES, "bin/python"), args, { cwd: SOURCES, env });
  return JSON.parse(assertRan(run)).filter(({ name }) => new RegExp(process.env.ONLY ?? "").test(name));
}

/** Runs a `loom` command with the secret that the tools need. */
function loom(project, ...args) {
  const variables = Object.entries(process.env).filter(([name]) => !name.startsWith("LOOM_"));
  const env = { ...Object.fromEntries(variables), LOOM_SECRET_TOKEN: SECRET };
  return execute(path.resolve(process.env.LOOM), args, { cwd: project.folder, env, timeout: TIMEOUT_MS });
}

async function runFlow(project, flow, input) {
  const run = await loom(project, "run", flow, "--id", flow, "--input", JSON.stringify(input), "--json");
  return JSON.parse(assertRan(run)).output;
}

function assertSame(place, actual, expected) {
  if (expected.error) assert.fail(`the case raised on CPython: ${expected.error}`);
  if (actual.error) assert.fail(`the case raised in ${place}: ${actual.error}`);
  assert.deepEqual(JSON.parse(actual.json), JSON.parse(expected.json));
}

async function testCases(t, project, cases, mock) {
  const toolCases = cases.map(({ name }) => name);
  const flowCases = cases.filter(({ network }) => !network).map(({ name }) => name);
  const outcomes = await runFlow(project, "run_cases", { toolCases, flowCases, mock });
  for (const expected of cases) {
    await t.test(expected.name, () => {
      assertSame("a tool", outcomes.tool[expected.name], expected);
      if (!expected.network) assertSame("a flow", outcomes.flow[expected.name], expected);
    });
  }
  await t.test("the flow replays", async () => void assertRan(await loom(project, "replay", "run_cases")));
}

async function testFailures(t, project, mock) {
  const found = await runFlow(project, "failures", mock);
  for (const [name, code, kind] of [
    ["denied", "http.denied", "permanent"],
    ["unsent", "http.network", "transient"],
  ]) {
    await t.test(`if a request is ${name}, an uncaught error is the failure of loom.http`, () => {
      const { replaced, fallback, ...failures } = found[name];
      assert.deepEqual([replaced.code, fallback.code], ["error", "error"]);
      assert.equal(Object.keys(failures).length, 6);
      const cause = failures["loom.http"].message.split("\n")[0];
      for (const [client, failure] of Object.entries(failures)) {
        assert.deepEqual([client, failure.code, failure.kind], [client, code, kind], failure.message);
        assert(failure.message.includes(cause), failure.message);
      }
    });
  }
  await t.test("a flow cannot reach the network", () => {
    const errors = Object.values(found.inFlow);
    assert.equal(errors.length, 8);
    for (const error of errors) assert.match(error, /make the request in a tool/);
  });
}

async function testIsolation(t, project) {
  const draws = await runFlow(project, "draws", null);
  await t.test("calls share only the random draws whose seed the program chose", async () => {
    assert.equal(new Set(draws.flatMap(({ fresh }) => fresh)).size, 9);
    assert.equal(new Set(draws.flatMap(({ seeded }) => seeded)).size, 1);
    assert(draws.every(({ isBuildProcess }) => !isBuildProcess));
    assertRan(await loom(project, "replay", "draws"));
  });
  await t.test("a tool's folder hides a temporary folder that the top level made", () => {
    assert.equal(fs.readFileSync(project.path("reports/report.txt"), "utf8"), "line\nline\n");
  });
}

async function testModels(t, project) {
  const line = { SKU: "a-1", price: "0.10", at: "2024-07-01T12:00:00Z" };
  const written = { ...line, SKU: "A-1", count: 1 };
  const order = { lines: [written], tags: [], parts: [], total: "0.10", labels: [] };
  const checkout = (lines) => ({ orders: [{ lines: [], parts: [{ lines }] }], payments: [] });

  await t.test("models come back from a step unchanged", async () => {
    const notes = { notes: [{ text: "fragile" }] };
    const transfer = { kind: "transfer", bankCode: 7 };
    const orders = [{ lines: [line], tags: [..."edcba"], parts: [{ lines: [line] }] }];
    const input = { orders, payments: [{ kind: "card", unknown: 1 }, transfer], notes, preferred: transfer };
    const expected = {
      orders: [{ ...order, tags: [..."abcde"], labels: [..."ABCDE"], parts: [order] }],
      payments: [{ kind: "card" }, transfer],
      notes,
      preferred: transfer,
      priority: 1,
    };
    assert.deepEqual(await runFlow(project, "checkout", input), [expected, true, ["Card", "Transfer"]]);
  });
  await t.test("the host checks the schema, and pydantic runs the validators", async () => {
    for (const [input, message] of [
      [checkout([{ ...line, count: 0 }]), /orders\/0\/parts\/0\/lines\/0\/count/],
      [checkout([{ ...line, SKU: "a b" }]), /at `lines`, at `0`, at `SKU`, Value error, a SKU has no spaces/],
    ]) {
      const run = await loom(project, "run", "checkout", "--input", JSON.stringify(input));
      assert.match(run.stderr + run.stdout, message);
    }
  });
  await t.test("a gate takes models", async () => {
    await loom(project, "run", "approval", "--id", "approval");
    const answer = (orders) =>
      loom(project, "resume", "approval", "orders", "--payload", JSON.stringify(orders), "--json");
    assert.match((await answer([{ lines: [{}] }])).stderr, /SKU/);
    assert.deepEqual(JSON.parse(assertRan(await answer([{ lines: [line] }]))).output, [order]);
  });
  await t.test("a value that would change in a step is refused", async () => {
    const [secret, notANumber, renamed] = await runFlow(project, "lossy_values", null);
    assert.match(secret, /`SecretStr` would be written as asterisks/);
    assert.match(notANumber, /not JSON compliant/);
    assert.match(renamed, /`userId`, because it is only a `serialization_alias`/);
  });
}

/** The manual's table must list exactly the packages that the cases exercise, at their pinned versions. */
function checkManual(cases) {
  const pins = fs.readFileSync(path.join(SOURCES, "requirements.txt"), "utf8").split("\n");
  const tested = [...new Set(cases.flatMap(({ packages }) => packages))];
  const unpinned = tested.filter((installed) => !pins.includes(installed));
  assert.deepEqual(unpinned, []);
  const manual = fs.readFileSync(path.join(ROOT, "docs/packages.md"), "utf8");
  const section = manual.split(/^## /m).find((text) => text.startsWith("Python\n"));
  const rows = [...section.matchAll(/^\| `(.+?)` \| (\d\S*) \|/gm)];
  const listed = rows.map(([, name, version]) => `${name}==${version}`);
  assert.deepEqual(listed.toSorted(), tested.toSorted());
}

async function testPython(t) {
  assert(fs.existsSync(PACKAGES), `${PACKAGES} is missing; scripts/test installs it`);
  const project = new Project({});
  t.after(() => project.remove());
  const mock = await startMock(routes);
  t.after(() => mock.close());
  const unlisted = await startMock();
  t.after(() => unlisted.close());
  const addresses = {
    url: mock.url,
    secure: await startTlsProxy(t, project, mock),
    early: await startEarlyServer(t),
    denied: unlisted.url,
    notTls: mock.url.replace("http:", "https:"),
  };
  writeProgram(project, [addresses.url, addresses.secure, addresses.early, addresses.notTls]);

  const cases = await runOnCPython(project, addresses);
  mock.reset();
  await testCases(t, project, cases, addresses);
  if (MODULES.includes("failing")) await testFailures(t, project, addresses);
  if (MODULES.includes("isolation")) await testIsolation(t, project);
  if (MODULES.includes("manual")) {
    await t.test("the manual's examples run", async () => {
      assert.deepEqual(await runFlow(project, "examples", `${mock.url}/echo`), [3, 200]);
    });
  }
  if (MODULES.includes("models")) await testModels(t, project);
  if (!process.env.MODULES && !process.env.ONLY)
    await t.test("the manual lists exactly the tested packages and versions", () => checkManual(cases));
}

if (isChosen("python")) test("python", testPython);
