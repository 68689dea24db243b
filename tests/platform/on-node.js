// Finds what each case of a file should return, by running the case on Node or reading its `expected` property.
// Usage: node on-node.js CASE_FILE MOCK_URL NAME_PATTERN OUTPUT_FILE

import { writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { runCases } from "./run-cases.js";

const [file, url, pattern, output] = process.argv.slice(2);
const cases = await import(pathToFileURL(file));
const names = Object.keys(cases).filter((name) => typeof cases[name] === "function" && name.match(pattern));
const namesToRun = names.filter((name) => !("expected" in cases[name]));
const outcomes = JSON.parse(await runCases(cases, namesToRun, url));
const expectations = names.map((name) => ({
  name,
  needsNetwork: Boolean(cases.needsNetwork || cases[name].needsNetwork),
  outcome: outcomes[name] ?? { json: JSON.stringify(cases[name].expected) },
}));
writeFileSync(output, JSON.stringify(expectations));
// A case may have left a timer or a connection open.
process.exit();
