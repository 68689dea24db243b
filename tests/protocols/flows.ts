// The flows and tools of the project that the protocol tests deploy.

import { flow, tool } from "loom";

/** Reports progress until the test writes a file. */
export const write = tool("write", async (ctx) => {
  while (ctx.readDir("/signals").length === 0) {
    ctx.progress("<b>word</b> **and**\n");
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  return "written";
});

/** Shows `text` in every kind of component, takes notes, and then waits for two approvals. */
export const order = flow("order", async (ctx, { text, lines }: { text: string; lines?: string[] }) => {
  const ui = ctx.surface();
  const items = (lines ?? [text]).map((name) => ({ name, cents: 1200 }));
  ui.set("", { text, items, phase: "review", isNew: true, history: [{ text, at: 0, tone: "success" }] });
  const notes: unknown[] = [];
  ctx.handle("note", (note: unknown) => {
    notes.push(note);
    ui.append("history", { text: `note ${notes.length}` });
  });
  const first = await ctx.gate("approval");
  ui.merge("", { phase: "second review", isNew: false });
  await ctx.gate("approval");
  ui.set("phase", "shipped");
  return { first, notes };
});

export const draft = flow("draft", async (ctx) => {
  ctx.surface().set("text", await ctx.step(write, null));
});

/** This flow shares a view with `order`, but MCP does not offer it. */
export const payroll = flow("payroll", async (ctx) => {
  ctx.surface().set("text", "salaries");
  await ctx.gate("approval");
});

export const plain = flow("plain", () => "no view");
