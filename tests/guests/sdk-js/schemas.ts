// Flows and tools whose schemas come from real libraries.

import { toStandardJsonSchema } from "@valibot/to-json-schema";
import { type } from "arktype";
import { flow, tool } from "loom";
import * as v from "valibot";
import { z } from "zod";
import * as mini from "zod/mini";

const Invoice = z.object({
  cents: z.int().refine((cents) => cents % 5 === 0, "round it to 5 cents"),
  currency: z.string().default("EUR"),
  due: z.iso.date().transform((text) => new Date(text)),
});

export const invoice = flow(
  { id: "invoice", inputSchema: Invoice },
  async (ctx, { cents, currency, due }) => {
    const answerSchema = z.object({ approved: z.boolean(), cents: z.int().max(cents).default(cents) });
    const answer = await ctx.gate("approval", { answerSchema });
    return { ...answer, currency, year: due.getFullYear() };
  },
);

export const even = flow("even", (ctx) =>
  ctx.gate("number", { answerSchema: z.int().refine(async (n) => n % 2 === 0, "it is odd"), timeout: "1h" }),
);

const Counted = v.object({ count: v.optional(v.number(), 1) });
export const valibot = tool(
  { id: "valibot", inputSchema: toStandardJsonSchema(Counted) },
  (_, it) => it.count,
);
export const arktype = tool(
  { id: "arktype", inputSchema: type({ count: "number = 1" }) },
  (_, it) => it.count,
);

const Receipt = z.object({
  cents: z.number().refine((it) => it > 0, "it is free"),
  note: z.string().default(""),
});
export const receipt = tool({ id: "receipt", outputSchema: Receipt }, (_, it: { cents: number }) => it);

const Pin = z.string().refine(() => false, { error: (issue) => `${issue.input} is wrong` });
const Card = z.object({ pin: Pin.meta({ "x-sensitive": true }) });
export const card = tool({ id: "card", inputSchema: Card }, () => {});

// A program that converts its schema also parses with it, so the transform must not run a second time.
const Euros = z.number().transform((euros) => euros * 100);
const eurosSchema = z.toJSONSchema(Euros, { io: "input" });
export const cents = tool({ id: "cents", inputSchema: eurosSchema }, (_, euros) => Euros.parse(euros));

const Plan = z.object({ amount: Euros, name: z.string().trim(), turns: z.number(), isRaw: z.boolean() });
export const renew = flow({ id: "renew", inputSchema: Plan }, (ctx, plan) => {
  if (plan.turns === 0) return plan.amount;
  const amount = plan.isRaw ? plan.amount / 100 : plan.amount;
  return ctx.continueAsNew({ ...plan, amount, turns: plan.turns - 1 });
});

/** Gives each step's output, or the first line of its failure. */
export const steps = flow("steps", (ctx, calls: [string, unknown][]) =>
  Promise.all(
    calls.map(([name, input]) => ctx.step(name, input).catch((failure) => failure.message.split("\n")[0])),
  ),
);

export const unconvertible = flow("unconvertible", (ctx) => {
  const schemas: any[] = [z.date(), v.boolean(), mini.boolean(), { approved: z.boolean() }, new Map()];
  return schemas.map((answerSchema) => {
    try {
      return ctx.gate("g", { answerSchema }).abandon();
    } catch (error) {
      return String(error);
    }
  });
});
