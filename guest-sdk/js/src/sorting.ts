// Sorts as V8 does when the comparison is inconsistent.
//
// Much code compares with `a < b ? -1 : 1`, which never reports a tie. The standard then leaves the order of ties to
// the engine, and packages rely on V8's. V8 only ever asks whether a later item is less than an earlier item.

type Compare = (a: unknown, b: unknown) => number;

/** Sorts `from[start..end]` into `to`. Both arrays must begin with the same items in that range. */
function mergeSort(from: unknown[], to: unknown[], start: number, end: number, compare: Compare): void {
  const middle = (start + end) >>> 1;
  if (middle - start > 1) mergeSort(to, from, start, middle, compare);
  if (end - middle > 1) mergeSort(to, from, middle, end, compare);
  let left = start;
  let right = middle;
  let next = start;
  while (left < middle && right < end) {
    to[next++] = compare(from[right], from[left]) < 0 ? from[right++] : from[left++];
  }
  while (left < middle) to[next++] = from[left++];
  while (right < end) to[next++] = from[right++];
}

export function installSorting(): void {
  const { forEach, sort, toSorted, toSpliced } = Array.prototype;
  const methods = {
    sort(this: unknown[], compare?: Compare): unknown[] {
      if (typeof compare !== "function" || this.length < 2) return sort.call(this, compare);
      // As the standard requires, `undefined` comes last but for the holes, and neither is compared.
      const items: unknown[] = [];
      let missing = 0;
      forEach.call(this, (item) => (item === undefined ? missing++ : items.push(item)));
      const { length } = this;
      mergeSort(items.slice(), items, 0, items.length, compare);
      let index = 0;
      for (; index < items.length; index++) this[index] = items[index];
      for (; index < items.length + missing; index++) this[index] = undefined;
      for (; index < length; index++) delete this[index];
      return this;
    },
    toSorted(this: unknown[], compare?: Compare): unknown[] {
      if (typeof compare !== "function") return toSorted.call(this, compare);
      return methods.sort.call(toSpliced.call(this, 0, 0), compare);
    },
  };
  Object.assign(Array.prototype, methods);
}
