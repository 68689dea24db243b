// A checkout that a payment provider's webhook completes, and that shows how far it has got.

import { Failure, flow, parseJson, tool } from "loom";

export const checkout = flow("checkout", async (ctx, { patience }: { patience: string }) => {
  const ui = ctx.surface();
  ui.set("phase", "paying");
  const { name } = await ctx.select({ paid: ctx.receive("paid"), expired: ctx.sleep(patience) });
  ui.set("phase", name);
  return name;
});

type Delivery = { headers: Record<string, string>; body?: string; bodyBase64?: string; text?: string };

export const verify = tool("verify", async (_, { headers, body, bodyBase64, text }: Delivery) => {
  const bytes = (value = "") => new TextEncoder().encode(value);
  const hmac = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", bytes(process.env.PAY_SECRET), hmac, false, ["verify"]);
  const signature = Uint8Array.fromHex(headers["x-signature"] ?? "");
  const signed = bodyBase64 ? Uint8Array.fromBase64(bodyBase64) : bytes(body);
  if (!(await crypto.subtle.verify("HMAC", key, signature, signed))) {
    throw Failure.permanent("forged", "the signature does not match");
  }
  const event = parseJson(text ?? "") as { id: string; checkout: string };
  return { send: { to: event.checkout, topic: "paid", payload: event, messageId: event.id } };
});
