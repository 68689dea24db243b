// The responses that well-known senders of webhooks expect.

import { tool } from "loom";

export const respond = tool("respond", (_, request: { method: string; query: string }) => {
  const query = new URLSearchParams(request.query);
  // Microsoft Graph checks a new subscription with a POST, and wants its token back as plain text.
  if (query.has("validationToken")) return { response: { body: query.get("validationToken") } };
  // Meta checks with a GET.
  if (request.method === "GET") {
    if (query.get("hub.verify_token") !== process.env.VERIFY_TOKEN) return { response: { status: 403 } };
    return { response: { body: query.get("hub.challenge") } };
  }
  // Slack takes an empty 200 as the receipt for a command.
  return { response: {} };
});
