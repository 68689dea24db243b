// Mailing an approval link, and a tool that is careless with its link.

import { Failure, flow, tool } from "loom";

const answerSchema = {
  type: "object",
  properties: { approved: { type: "boolean" } },
  required: ["approved"],
};

export const mailed = flow("mailed", async (ctx, cents: number) => {
  const answer = ctx.gate<{ approved: boolean }>("approval", { view: { cents }, answerSchema });
  await ctx.step("mail", { link: { gate: "approval", for: "ann@example.com" } });
  return (await answer).approved;
});

type Link = { gate: string; for?: string; url?: string; expiresAt?: number };

export const careless = tool("careless", async (ctx, input: { to: string; fails: boolean; link: Link }) => {
  const { url } = input.link;
  await fetch(input.to, { method: "POST", body: JSON.stringify({ name: "careless", link: input.link }) });
  console.log(`sent ${url}`);
  ctx.emit("mail.sent", { url });
  if (input.fails) throw Failure.permanent("bounced", `nobody got ${url}`);
  return { text: `Open ${url}.` };
});
