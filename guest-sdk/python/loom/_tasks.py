"""A subclass of `asyncio.Task` that replays deterministically and gets to finish its cleanup."""

import asyncio
import itertools
from collections.abc import Awaitable, Coroutine
from typing import Any, ClassVar, TypeVar

T = TypeVar("T")

numbers = itertools.count()


class Task(asyncio.Task[T]):
    """A task that defers `cancel` while it cleans up after the execution's cancellation.

    That cancellation reaches every branch of a flow. When the first branch ends, its `TaskGroup` or the end
    of the flow cancels the other branches. Without the deferral, they would stop partway through cleanup.
    """

    is_timer_firing: ClassVar[bool] = False
    """True while a timer's callback runs.

    A `cancel` from a timer is never deferred, so a deadline such as `wait_for`'s also applies to a cleanup.
    """

    def __init__(self, coroutine: Coroutine[Any, Any, T], **options: Any) -> None:
        self._number = next(numbers)
        self.is_cleaning_up = False
        self._deferred_cancels = 0
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        # asyncio keeps tasks in sets. The default hash is the address, so any change to the code could
        # change the order of the tasks.
        return self._number

    def cancel(self, msg: Any = None) -> bool:
        if self.is_cleaning_up and not Task.is_timer_firing and not self.done():
            self._deferred_cancels += 1
            return True
        return super().cancel(msg)

    def uncancel(self) -> int:
        if self._deferred_cancels and not self.cancelling():
            self._deferred_cancels -= 1
            return self._deferred_cancels
        return super().uncancel()

    def end_cleanup(self) -> bool:
        """Stops deferring `cancel`. If a `cancel` was deferred, carries it out and returns its result."""
        was_cancelled = self._deferred_cancels > 0
        self.is_cleaning_up = False
        self._deferred_cancels = 0
        return was_cancelled and self.cancel()


def start_eagerly(work: Awaitable[T]) -> Task[T]:
    """Wraps `work` in a task, and runs it at once until it first waits.

    The loop does not track this task, so the caller must cancel it or wait for it to finish.
    """

    async def run() -> T:
        return await work

    return Task(run(), loop=asyncio.get_running_loop(), eager_start=True)
