// `structuredClone`.

export function structuredClone<T>(original: T): T {
  const copies = new Map<unknown, unknown>();

  function copy(value: unknown): unknown {
    if (typeof value === "function" || typeof value === "symbol") {
      throw new DOMException(`a ${typeof value} cannot be cloned`, "DataCloneError");
    }
    if (typeof value !== "object" || value === null) return value;
    if (copies.has(value)) return copies.get(value);
    const remember = <C>(clone: C): C => {
      copies.set(value, clone);
      return clone;
    };
    if (value instanceof Date) return remember(new Date(value));
    if (value instanceof RegExp) return remember(new RegExp(value));
    if (value instanceof ArrayBuffer || ArrayBuffer.isView(value)) {
      return remember((value as Uint8Array).slice());
    }
    if (value instanceof Error) {
      return remember(Object.assign(new Error(value.message), { name: value.name, stack: value.stack }));
    }
    if (value instanceof Map) {
      const map = remember(new Map());
      value.forEach((item, key) => map.set(copy(key), copy(item)));
      return map;
    }
    if (value instanceof Set) {
      const set = remember(new Set());
      value.forEach((item) => set.add(copy(item)));
      return set;
    }
    // Spreading makes a key named `__proto__` an own property. Assigning it to `{}` would set the prototype.
    const clone = remember(Array.isArray(value) ? value.slice() : { ...value }) as Record<string, unknown>;
    for (const key of Object.keys(clone)) clone[key] = copy(clone[key]);
    return clone;
  }

  return copy(original) as T;
}
