// The object behind `process.env`.

export const env: Record<string, string | undefined> = __loom.environment();
