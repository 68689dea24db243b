// Answers as the model providers do.

import { sendEvents, sendJson } from "../../mock.js";

const WORDS = ["Hallo", " Wält", " 👋"];
const TEXT = WORDS.join("");

function openaiChoice({ tools, messages, response_format }) {
  if (tools && messages.at(-1).role !== "tool") {
    const call = { id: "c1", type: "function", function: { name: "weather", arguments: '{"city":"Köln"}' } };
    return { message: { role: "assistant", content: null, tool_calls: [call] }, finish_reason: "tool_calls" };
  }
  return {
    message: { role: "assistant", content: response_format ? '{"total":12.5}' : TEXT },
    finish_reason: "stop",
  };
}

function geminiAnswer(text) {
  return { candidates: [{ content: { role: "model", parts: [{ text }] } }] };
}

export default {
  "POST /openai/chat/completions": ({ body }, response) => {
    const request = JSON.parse(body);
    const head = { id: "chat-1", created: 1, model: "m" };
    if (!request.stream) {
      const usage = { prompt_tokens: 3, completion_tokens: 4, total_tokens: 7 };
      return { ...head, choices: [{ index: 0, ...openaiChoice(request) }], usage };
    }
    const choices = WORDS.map((content) => ({ delta: { role: "assistant", content } }));
    choices.push({ delta: {}, finish_reason: "stop" });
    const events = choices.map((choice) => ({ data: { ...head, choices: [{ index: 0, ...choice }] } }));
    return sendEvents(response, [...events, { data: "[DONE]" }]);
  },

  "POST /openai/files": () => ({ id: "file-1", object: "file" }),

  "GET /openai/models/gone": ({ count }, response) => {
    if (count === 1) return sendJson(response, 429, {}, { "retry-after-ms": "1" });
    return sendJson(response, 404, { error: { message: "No such model", code: "model_not_found" } });
  },

  "POST /anthropic/v1/messages": ({ body }, response) => {
    const usage = { input_tokens: 3, output_tokens: 4 };
    const message = { id: "msg-1", type: "message", role: "assistant", model: "m", content: [], usage };
    if (!JSON.parse(body).stream) return { ...message, content: [{ type: "text", text: TEXT }] };
    const events = [
      { type: "message_start", message },
      { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
      ...WORDS.map((text) => ({
        type: "content_block_delta",
        index: 0,
        delta: { type: "text_delta", text },
      })),
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: "end_turn" }, usage },
      { type: "message_stop" },
    ];
    return sendEvents(
      response,
      events.map((data) => ({ event: data.type, data })),
    );
  },

  "POST /google/v1beta/models/m:generateContent": () => geminiAnswer(TEXT),

  "POST /google/v1beta/models/m:streamGenerateContent": (_, response) =>
    sendEvents(
      response,
      WORDS.map((text) => ({ data: geminiAnswer(text) })),
    ),
};
