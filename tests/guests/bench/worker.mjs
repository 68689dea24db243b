import { Client, Worker } from "../../../clients/ts/build/index.js";

await new Worker(new Client(), { queue: "bench", concurrency: 64, tools: { echo: (_, input) => input } }).run();
