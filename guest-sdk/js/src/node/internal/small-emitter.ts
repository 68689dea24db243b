// The methods of an `EventEmitter`, for `process` and its streams. Many scripts use only `process.env`, and
// they should not have to load `node:events`.

type Listener = (...values: any[]) => unknown;
type Name = string | symbol;

export class SmallEmitter {
  #entries: { name: Name; listener: Listener; isOnce: boolean }[] = [];
  #maxListeners = 10;

  on(name: Name, listener: Listener): this {
    this.#entries.push({ name, listener, isOnce: false });
    return this;
  }

  once(name: Name, listener: Listener): this {
    this.#entries.push({ name, listener, isOnce: true });
    return this;
  }

  addListener(name: Name, listener: Listener): this {
    return this.on(name, listener);
  }

  prependListener(name: Name, listener: Listener): this {
    this.#entries.unshift({ name, listener, isOnce: false });
    return this;
  }

  prependOnceListener(name: Name, listener: Listener): this {
    this.#entries.unshift({ name, listener, isOnce: true });
    return this;
  }

  removeListener(name: Name, listener: Listener): this {
    const index = this.#entries.findLastIndex((entry) => entry.name === name && entry.listener === listener);
    if (index !== -1) this.#entries.splice(index, 1);
    return this;
  }

  off(name: Name, listener: Listener): this {
    return this.removeListener(name, listener);
  }

  removeAllListeners(name?: Name): this {
    this.#entries = this.#entries.filter((entry) => name !== undefined && entry.name !== name);
    return this;
  }

  emit(name: Name, ...values: unknown[]): boolean {
    const listeners = this.listeners(name);
    this.#entries = this.#entries.filter((entry) => entry.name !== name || !entry.isOnce);
    for (const listener of listeners) listener.apply(this, values);
    return listeners.length > 0;
  }

  listeners(name: Name): Listener[] {
    return this.#entries.filter((entry) => entry.name === name).map((entry) => entry.listener);
  }

  listenerCount(name: Name): number {
    return this.listeners(name).length;
  }

  eventNames(): Name[] {
    return [...new Set(this.#entries.map((entry) => entry.name))];
  }

  getMaxListeners(): number {
    return this.#maxListeners;
  }

  setMaxListeners(count: number): this {
    this.#maxListeners = count;
    return this;
  }
}
