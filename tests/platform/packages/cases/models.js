// The SDKs of model providers.

import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import OpenAI, { toFile } from "openai";
import { z } from "zod";
import { collect, sent, thrown } from "../requests.js";

export const needsNetwork = true;

const messages = [{ role: "user", content: "Grüß dich" }];

function openai(url) {
  return new OpenAI({ apiKey: "sk-test", baseURL: `${url}/openai` });
}

export async function openaiChat({ url }) {
  const completion = await openai(url).chat.completions.create({ model: "m", messages });
  return { completion, requests: await sent(url) };
}

export async function openaiStream({ url }) {
  const stream = openai(url).chat.completions.stream({ model: "m", messages });
  const deltas = (await collect(stream)).map((chunk) => chunk.choices[0].delta.content);
  return { deltas, text: await stream.finalContent(), requests: await sent(url) };
}

export async function openaiUpload({ url }) {
  const file = await toFile(new TextEncoder().encode('{"prompt":"é"}\n'), "a.jsonl", { type: "text/plain" });
  const uploaded = await openai(url).files.create({ file, purpose: "batch" });
  return { uploaded, requests: await sent(url) };
}

export async function openaiRetryAndError({ url }) {
  const error = await thrown(() => openai(url).models.retrieve("gone"), "status", "code", "message");
  return { error, requests: await sent(url, "x-stainless-retry-count") };
}

export async function anthropicMessage({ url }) {
  const client = new Anthropic({ apiKey: "key", baseURL: `${url}/anthropic` });
  const message = await client.messages.create({ model: "m", max_tokens: 10, messages });
  return { message, requests: await sent(url, "x-api-key", "anthropic-version") };
}

export async function anthropicStream({ url }) {
  const client = new Anthropic({ apiKey: "key", baseURL: `${url}/anthropic` });
  const texts = [];
  const stream = client.messages.stream({ model: "m", max_tokens: 10, messages });
  stream.on("text", (text) => texts.push(text));
  return { message: await stream.finalMessage(), texts, requests: await sent(url, "x-api-key") };
}

function model(url) {
  return createOpenAI({ apiKey: "sk-test", baseURL: `${url}/openai` }).chat("m");
}

export async function aiToolLoop({ url }) {
  const weather = tool({
    inputSchema: z.object({ city: z.string() }),
    execute: ({ city }) => `${city}: 21 °C`,
  });
  const result = await generateText({
    model: model(url),
    messages,
    tools: { weather },
    stopWhen: stepCountIs(3),
  });
  const outputs = result.steps.flatMap((step) => step.toolResults.map(({ output }) => output));
  return { text: result.text, outputs, tokens: result.totalUsage.totalTokens, requests: await sent(url) };
}

export async function aiStream({ url }) {
  const result = streamText({ model: model(url), messages });
  return {
    texts: await collect(result.textStream),
    reason: await result.finishReason,
    requests: await sent(url),
  };
}

export async function aiStructuredOutput({ url }) {
  const output = Output.object({ schema: z.object({ total: z.number() }) });
  const result = await generateText({ model: model(url), messages, output });
  return { output: result.output, requests: await sent(url) };
}

export async function gemini({ url }) {
  const { models } = new GoogleGenAI({ apiKey: "key", httpOptions: { baseUrl: `${url}/google` } });
  const whole = await models.generateContent({ model: "m", contents: "Grüß dich" });
  const chunks = await collect(await models.generateContentStream({ model: "m", contents: "Again" }));
  return {
    text: whole.text,
    texts: chunks.map(({ text }) => text),
    requests: await sent(url, "x-goog-api-key"),
  };
}
