// The native functions that Node's modules use, from `promises.rs` and `classes.rs` in `sandbox/src/script`.

interface Native {
  /** Returns QuickJS's name for the class of an object, such as "Map". */
  className(value: unknown): string | undefined;
  /** Makes the interpreter call `onPromiseCreated` and `onThenableAdopted` from now on. */
  watchPromises(): void;
  /** Works like `promise.then`, but runs none of the script's code. */
  addReaction(
    promise: Promise<unknown>,
    onFulfilled: () => void,
    onRejected: (reason: unknown) => void,
  ): void;
  /** Runs the first job in the queue. */
  runOneJob(): void;

  /** `parent` is the promise whose `then` method is creating `promise`. */
  onPromiseCreated(promise: Promise<unknown>, parent: Promise<unknown> | undefined): void;
  /** `promise` was resolved with a thenable, whose `then` method runs next. */
  onThenableAdopted(promise: Promise<unknown>): void;
}
