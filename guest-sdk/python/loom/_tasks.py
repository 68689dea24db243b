"""asyncio's tasks, made to replay and to finish their cleanup."""

import asyncio
import itertools
from collections.abc import Awaitable, Coroutine
from typing import Any, ClassVar, TypeVar

T = TypeVar("T")

_numbers = itertools.count()


class Task(asyncio.Task[T]):
    """A task that puts off `cancel` while it cleans up after the execution's cancellation.

    That cancellation reaches every branch of a flow. The first branch to end would otherwise stop the
    others halfway through their cleanup, by way of its `TaskGroup` or of the flow's own end.
    """

    is_deadline_due: ClassVar[bool] = False
    """True while a timer's callback runs. A deadline, such as `wait_for`'s, holds for a cleanup too."""

    def __init__(self, coroutine: Coroutine[Any, Any, T], **options: Any) -> None:
        self._number = next(_numbers)
        self.is_cleaning_up = False
        self._cancels_put_off = 0
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        # asyncio keeps tasks in sets. Hashed by address, they would change order whenever the code did.
        return self._number

    def cancel(self, msg: Any = None) -> bool:
        if self.is_cleaning_up and not Task.is_deadline_due and not self.done():
            self._cancels_put_off += 1
            return True
        return super().cancel(msg)

    def uncancel(self) -> int:
        if self._cancels_put_off and not self.cancelling():
            self._cancels_put_off -= 1
            return self._cancels_put_off
        return super().uncancel()

    def end_cleanup(self) -> bool:
        """Carries out a `cancel` that was put off, and says whether there was one."""
        was_cancelled = self._cancels_put_off > 0
        self.is_cleaning_up = False
        self._cancels_put_off = 0
        return was_cancelled and self.cancel()


def start(work: Awaitable[T]) -> Task[T]:
    """Runs `work` up to its first wait. The caller, not the loop, must cancel the task or see it end."""

    async def run() -> T:
        return await work

    return Task(run(), loop=asyncio.get_running_loop(), eager_start=True)
