// Checked by tsc and never run: the types say what arrives.

import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { toStandardJsonSchema } from "@valibot/to-json-schema";
import { type } from "arktype";
import { type Context, type Json, type Tool, flow, tool } from "loom";
import * as v from "valibot";
import { z } from "zod";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** `is<T>()(value)` compiles only if `value` has exactly the type `T`. */
declare function is<Expected>(): <T>(
  value: T,
  ...wrong: Same<T, Expected> extends true ? [] : [never]
) => void;

class Money {
  cents = 0;
  format(): string {
    return `${this.cents}`;
  }
}

interface Invoice {
  due: Date;
  paid?: Date;
  id: bigint;
  total: Money;
  lines: [URL, number | undefined];
  next: Invoice | null;
  extra: any;
}

type Tree = string | Tree[] | { [name: string]: Tree };

const invoice = tool("invoice", async () => ({}) as Invoice);
const today = flow("today", () => new Date());
const release = tool("release", (_, due: string) => void due);
const now = tool("now", () => new Date());

export async function outputs(ctx: Context): Promise<void> {
  const arrived = await ctx.step(invoice);
  is<string>()(arrived.due);
  is<string | undefined>()(arrived.paid);
  is<number | bigint>()(arrived.id);
  is<{ cents: number }>()(arrived.total);
  is<[string, number | null]>()(arrived.lines);
  is<string | undefined>()(arrived.next?.due);
  is<any>()(arrived.extra);
  // @ts-expect-error -- it is text
  void (arrived.due < new Date());
  await ctx.sleepUntil(arrived.due);
  // @ts-expect-error -- it is no time
  await ctx.sleepUntil(null);

  is<string>()(await ctx.child(today));
  is<string>()(await ctx.step<Date>("now"));
  is<string>()(await ctx.child<Date>("today"));
  is<string>()(await ctx.gate<Date>("when"));
  is<string>()(await ctx.receive<Date>("when"));
  is<string>()(ctx.decide("when", new Date()));
  is<string>()((await ctx.select({ now: ctx.step(now) })).value);
  is<unknown>()(await ctx.step("any"));
  is<null>()(await ctx.step(release, "", { id: "named" }));
  is<void>()(await ctx.step(tool("quiet", () => {})));
  is<null>()(await ctx.receive<undefined>("nothing"));
  is<Tree>()(await ctx.receive<Tree>("tree"));
  is<Record<string, unknown>>()(await ctx.receive<Record<string, unknown>>("bag"));
  await ctx.step(now, undefined, { undo: release });
  // @ts-expect-error -- the compensator gets text
  await ctx.step(now, undefined, { undo: {} as Tool<Date> });
  const inferred: Money["cents"] = await ctx.step("count");
  const shaped: Pick<Money, "cents"> = await ctx.gate("price");
  void [inferred, shaped];
}

// @ts-expect-error -- text arrives
tool("date", (_, input: { due: Date }) => input);
// @ts-expect-error -- a small one arrives as a number
flow("bigint", (_, input: bigint) => input);
// @ts-expect-error -- no method arrives
flow({ id: "class" }, (_, input: Money) => input);
// @ts-expect-error -- a Map cannot be sent
tool("map", (_, input: Map<string, number>) => input);
tool("json", (_, input: Json<Invoice>) => input);
tool("optional", (_, count: number = 5) => count);
tool("anything", (_, input: any) => input);
tool("object", (_, input: object) => input);

const Order = z.object({
  due: z.iso.datetime().transform((text) => new Date(text)),
  count: z.number().default(1),
});
const Receipt = z.object({ count: z.number(), currency: z.string().default("EUR") });

const both = tool({ id: "both", inputSchema: Order, outputSchema: Receipt }, (_, order) => {
  is<{ due: Date; count: number }>()(order);
  return { count: order.count };
});
const ark = flow({ id: "ark", inputSchema: type({ count: "number" }) }, async (_, { count }) => count);
const valibot = flow({ id: "valibot", outputSchema: toStandardJsonSchema(v.string()) }, (ctx, left: number) =>
  left ? ctx.continueAsNew(left - 1) : "done",
);
// @ts-expect-error -- the output does not fit
tool({ id: "output", outputSchema: Receipt }, () => ({ count: "1" }));
// @ts-expect-error -- the input is declared as something else
tool({ id: "input", inputSchema: Order }, (_, order: { count: string }) => order);
// @ts-expect-error -- it has no converter
tool({ id: "bare", inputSchema: v.string() }, () => {});
// Its transform does not run, so it gives no types.
tool(
  { id: "converted", inputSchema: z.toJSONSchema(Order, { io: "input" }) },
  (_, order: { due: string }) => order,
);
tool({ id: "plain", inputSchema: {} as object, outputSchema: { type: "string" } }, () => "");

export async function schemas(
  ctx: Context,
  answerSchema: StandardSchemaV1<string, Date> & StandardJSONSchemaV1<string, Date>,
): Promise<void> {
  is<{ count: number; currency: string }>()(await ctx.step(both, { due: "" }));
  // @ts-expect-error -- the schema takes text
  await ctx.step(both, { due: new Date() });
  is<number>()(await ctx.child(ark, { count: 1 }));
  is<string>()(await ctx.child(valibot, 1));
  is<{ due: Date; count: number }>()(await ctx.gate("order", { answerSchema: Order, timeout: "3d" }));
  is<Date>()(await ctx.gate("when", { answerSchema }));
  is<number>()(await ctx.gate<number>("count", { answerSchema: { type: "integer", minimum: 0 } }));
}
