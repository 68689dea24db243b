import { Failure, tool } from "loom";

function object(properties: Record<string, object>) {
  return { type: "object", properties, required: Object.keys(properties) };
}

export const rate = tool(
  {
    id: "rate",
    description: "Gives today's price in euros of one unit of a currency.",
    inputSchema: object({ currency: { type: "string", pattern: "^[A-Z]{3}$" } }),
  },
  async (_, { currency }: { currency: string }) => {
    const response = await fetch(`https://api.frankfurter.dev/v1/latest?base=${currency}&symbols=EUR`);
    if (!response.ok) throw Failure.permanent("no_rate", `there is no rate for ${currency}`);
    const { rates } = (await response.json()) as { rates: { EUR: number } };
    return rates.EUR;
  },
);

/** A real one would call a bank. */
export const pay = tool(
  {
    id: "pay",
    description: "Pays an invoice, and gives the payment's reference.",
    inputSchema: object({ invoice: { type: "string" }, euros: { type: "number" } }),
  },
  (_, { invoice }: { invoice: string }) => `paid-${invoice}`,
);
