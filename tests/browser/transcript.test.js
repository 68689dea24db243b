// Tests of an agent's transcript, with a mock model that streams its answers. Run them with:
// LOOM=target/debug/loom node --test tests/browser/transcript.test.js

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import { after, before } from "node:test";
import { Project } from "./harness.js";
import { DIGITS, browserTest, MARKUP, openInspector, press, region, assertMarkupIsText } from "./tabs.js";

let host;
const model = createServer();

before(async () => {
  await once(model.listen(0, "127.0.0.1"), "listening");
  host = new Project();
  const url = `http://127.0.0.1:${model.address().port}`;
  const entries = `
    [tools.model]
    model = { provider = "openai", name = "m", url = "${url}", price = { input = 1, output = 10 } }
    [flows.chat]
    tools = ["echo"]
    agent = { models = ["model"], conversation = true, approve = ["echo"] }`;
  fs.appendFileSync(host.path("loom.toml"), entries);
  await host.loom("deploy");
  await host.serve();
});

after(async () => {
  await host?.remove();
  model.close();
});

/**
 * Runs `trigger`, and waits for the request that the agent then sends to the model. Returns functions that
 * stream the model's answer and end it.
 */
async function nextModelRequest(trigger) {
  const [[, response]] = await Promise.all([once(model, "request"), trigger()]);
  response.writeHead(200, { "content-type": "text/event-stream" });
  const sendEvent = (fields) => response.write(`data: ${JSON.stringify(fields)}\n\n`);
  const end = () => {
    sendEvent({ choices: [{ finish_reason: "stop" }], usage: { prompt_tokens: 100, completion_tokens: 10 } });
    response.end();
  };
  return { say: (delta) => sendEvent({ choices: [{ delta }] }), end };
}

browserTest("a transcript grows as the model writes, with its cost, and stays text", async (page) => {
  await host.startUntilSuspended("chat", "talk");
  await openInspector(page, host, "talk");
  const transcript = region(page, "Transcript");
  const first = await nextModelRequest(() =>
    host.call("executions/talk/messages", { topic: "chat", payload: MARKUP }),
  );
  await assertMarkupIsText(page, transcript);
  first.say({ content: "Let me see" });
  await transcript.getByText("Let me see").waitFor();
  const call = { name: "echo", arguments: `{"n": ${DIGITS}, "text": ${JSON.stringify(MARKUP)}}` };
  first.say({ tool_calls: [{ index: 0, id: "c", function: call }] });
  first.end();
  await transcript.getByText(DIGITS).waitFor();

  const gate = region(page, "Gate approval");
  await gate.getByLabel("Yes").check();
  const second = await nextModelRequest(() => press(gate, "Send answer"));
  second.say({ content: "Echoed." });
  second.end();
  await transcript.getByText("4 messages · 220 tokens · $0.0004").waitFor();
  await transcript.locator("summary", { hasText: "echo" }).click();
  await assertMarkupIsText(page, transcript.locator("details.message"));
  assert.equal(await transcript.getByText("Let me see").count(), 1);
});
