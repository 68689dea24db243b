// Compares the web's globals and Node's modules in Loom with those of Node. `harness.js` explains the cases.

import { testCaseFiles } from "./harness.js";

testCaseFiles(new URL("cases", import.meta.url));
