import { loom } from "loom-client/vitest";
import { defineConfig } from "vitest/config";

export default defineConfig({ plugins: [loom()] });
