// The module that loom.toml deploys. Everything in this folder runs inside Loom, and not on Node.

export { account } from "./account.ts";
export { invoice } from "./invoice.ts";
export { receipt } from "./receipt.ts";
export { revenue } from "./revenue.ts";
