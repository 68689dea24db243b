// Answers as the services do.

import { sendJson } from "../../mock.js";

function sendXml(response, status, xml) {
  response.writeHead(status, { "content-type": "application/xml" });
  response.end(`<?xml version="1.0" encoding="UTF-8"?>${xml}`);
}

export default {
  "POST /v1/payment_intents": () => ({ id: "pi_1", object: "payment_intent", status: "succeeded" }),
  "GET /v1/customers": ({ count }) => ({
    object: "list",
    data: [{ id: `cus_${count}` }],
    has_more: count < 2,
  }),
  "POST /v1/refunds": (_, response) => {
    const error = { type: "card_error", code: "card_declined", message: "Your card was declined." };
    sendJson(response, 402, { error }, { "request-id": "req_1" });
  },

  "GET /bucket/": (_, response) => {
    const fields = "<Key>a &amp; b</Key><Size>7</Size><LastModified>2024-01-02T03:04:05.000Z</LastModified>";
    sendXml(response, 200, `<ListBucketResult><Contents>${fields}</Contents></ListBucketResult>`);
  },
  "GET /bucket/gone": (_, response) =>
    sendXml(response, 404, "<Error><Code>NoSuchKey</Code><Message>No such key.</Message></Error>"),
  "GET /bucket/*": (_, response) => void response.end("Grüße"),
  "PUT /bucket/*": (_, response) => void response.writeHead(200, { etag: '"e1"' }).end(),

  "POST /github/repos/acme/shop/issues": (_, response) => sendJson(response, 201, { number: 3 }),
  "GET /github/repos/acme/shop/issues": ({ count, headers, path }, response) => {
    const next = { link: `<http://${headers.host}${path}?page=2>; rel="next"` };
    sendJson(response, 200, [{ number: count }], count === 1 ? next : {});
  },

  "POST /slack/chat.postMessage": () => ({ ok: true, ts: "1.2" }),
  "POST /slack/conversations.info": () => ({ ok: false, error: "channel_not_found" }),

  "POST /twilio/2010-04-01/Accounts/AC1/Messages.json": (_, response) =>
    sendJson(response, 201, { sid: "SM1", date_created: "Tue, 02 Jan 2024 03:04:05 +0000" }),

  "POST /resend/emails": () => ({ id: "email-1" }),

  "GET /supabase/rest/v1/orders": () => [{ id: 1, total: 9.5 }],
  "POST /supabase/rest/v1/orders": (_, response) =>
    sendJson(response, 409, { code: "23505", message: "duplicate key" }),

  "POST /graphql": () => ({ data: { order: { total: 9.5 } } }),
};
