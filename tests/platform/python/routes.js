// The mock's routes for the Python cases.

import { setTimeout as sleep } from "node:timers/promises";
import { sendEvents, sendJson } from "../mock.js";

export const SECRET = "dummy-secret-5b1f";
const GROUP_SIZE = 5;

let held;
let waiting = [];
const objects = new Map();

function chatChunk(content) {
  const choices = [{ index: 0, delta: { content }, finish_reason: null }];
  return { data: { id: "c1", object: "chat.completion.chunk", created: 1, model: "m", choices } };
}

function messageEvents(message) {
  const delta = (text) => ({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } });
  return [
    { type: "message_start", message: { ...message, content: [] } },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    delta("Hel"),
    delta("lo"),
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 2 } },
    { type: "message_stop" },
  ].map((data) => ({ event: data.type, data }));
}

export default {
  // Sends one event, and a second one when `/release` is called.
  "GET /held": (_, response) => {
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.write("data: first\n");
    held = response;
  },
  "POST /release": () => {
    held?.end("data: second\n");
    held = undefined;
    return {};
  },

  // Answers only when several requests are open at once.
  "GET /together": (_, response) => {
    waiting.push(response);
    if (waiting.length < GROUP_SIZE) return;
    for (const open of waiting) open.end("together");
    waiting = [];
  },
  "POST /slow": ({ body }) => sleep(200, body.toString()),
  "GET /flaky": ({ count }, response) => sendJson(response, count < 3 ? 503 : 200, { count }),
  "GET /drop": (_, response) => void response.destroy(),
  "GET /truncated": (_, response) => {
    response.writeHead(200, { "content-length": 100 });
    response.write("short", () => response.destroy());
  },
  "GET /secret": ({ headers }) => ({
    isReal: headers.authorization === `Bearer ${SECRET}`,
    echo: headers.authorization,
  }),

  "POST /v1/customers": ({ body, headers }) => ({
    id: "cus_1",
    object: "customer",
    description: `${headers.authorization} ${body}`,
  }),
  "POST /v1/charges": (_, response) => {
    sendJson(response, 402, { error: { type: "card_error", code: "card_declined", message: "Declined." } });
  },

  "POST /v1/chat/completions": ({ body }, response) => {
    const request = JSON.parse(body);
    if (request.stream) return sendEvents(response, [chatChunk("Hel"), chatChunk("lo"), { data: "[DONE]" }]);
    const content = JSON.stringify({ text: JSON.stringify(request) });
    const choices = [{ index: 0, finish_reason: "stop", message: { role: "assistant", content } }];
    return { id: "c1", object: "chat.completion", created: 1, model: request.model, choices };
  },
  "POST /v1/messages": ({ body }, response) => {
    const request = JSON.parse(body);
    const content = [{ type: "text", text: JSON.stringify(request.messages) }];
    const usage = { input_tokens: 1, output_tokens: 2 };
    const message = { id: "m1", type: "message", role: "assistant", model: request.model, content, usage };
    return request.stream ? sendEvents(response, messageEvents(message)) : message;
  },

  "POST /api/chat.postMessage": ({ body, headers }) => ({
    ok: true,
    message: JSON.parse(body),
    token: headers.authorization,
  }),

  "PUT /bucket/*": ({ path, body, headers }, response) => {
    objects.set(path, body);
    response.writeHead(200, { etag: `"${headers.authorization?.split(" ")[0]}"` }).end();
  },
  "GET /bucket/*": ({ path }, response) => {
    if (objects.has(path)) response.end(objects.get(path));
    else response.writeHead(404).end("<Error><Code>NoSuchKey</Code><Message>No.</Message></Error>");
  },
};
