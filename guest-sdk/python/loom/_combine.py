"""Ways to run work side by side that keep failures and cancellation intact."""

import asyncio
from collections.abc import Awaitable, Collection, Coroutine, Iterable, Sequence
from typing import Any, TypeVar

from ._failure import TIMEOUT, Failure, is_cancellation, supersede
from ._tasks import start
from ._time import Duration, limit_millis
from ._waits import sleep

T = TypeVar("T")


async def outlast(tasks: Collection[asyncio.Task[Any]]) -> asyncio.CancelledError | None:
    """Waits for `tasks` to end even if the caller is cancelled, and returns that for it to raise."""
    interruption = None
    while not all(task.done() for task in tasks):
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError as error:
            interruption = error
    return interruption


async def _stop(tasks: Sequence[asyncio.Task[Any]]) -> None:
    """Cancels what still runs and lets it clean up. The execution's cancellation may strike that cleanup."""
    losers = [task for task in tasks if task.cancel()]
    interruption = await outlast(losers)
    for error in [task.exception() for task in losers if not task.cancelled()]:
        if error and is_cancellation(error):
            raise error
    if interruption:
        raise interruption


def _discard(work: Iterable[object]) -> None:
    """Spares work that is not to start the warning that it was never awaited."""
    for item in work:
        if isinstance(item, Coroutine):
            item.close()


async def select(*branches: Awaitable[T]) -> tuple[int, T]:
    """Gives the index and result of the branch that ends first, or raises its failure.

    Branches start in order. The losers are cancelled, so a `receive` among them consumes nothing.
    """
    if not branches:
        raise ValueError("`select` needs at least one branch")
    tasks: list[asyncio.Task[T]] = []
    try:
        for branch in branches:
            tasks.append(start(branch))
            if tasks[-1].done():
                _discard(branches[len(tasks) :])
                break
        else:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        index = next(index for index, task in enumerate(tasks) if task.done())
        return index, tasks[index].result()
    finally:
        await _stop(tasks)


async def timeout(duration: Duration, work: Awaitable[T]) -> T:
    """Cancels `work` and fails with `loom.timeout` if it takes longer than `duration`."""
    try:
        ms = limit_millis(duration)
    except (TypeError, ValueError):
        _discard([work])
        raise
    task: asyncio.Task[T] = start(work)
    if task.done():
        return task.result()
    timer: asyncio.Task[Any] = start(sleep(duration))
    try:
        await asyncio.wait([task, timer], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            return task.result()
        if (cancellation := timer.exception()) and is_cancellation(cancellation):
            # The work's own waits were cancelled with the timer. Let it see that, and clean up.
            await asyncio.wait([task])
            error = task.exception() or cancellation
            supersede(error, cancellation)
            raise error
        if refusal := timer.exception():
            raise refusal
    finally:
        await _stop([task, timer])
    failure = Failure(TIMEOUT, f"timed out after {ms}ms")
    try:
        task.result()
    except BaseException as ending:
        # A cleanup that went wrong, such as a saga's, must not go unreported.
        if not isinstance(ending, asyncio.CancelledError) or hasattr(ending, "__notes__"):
            raise failure from ending
    raise failure


async def parallel(limit: int, work: Iterable[Awaitable[T]]) -> list[T]:
    """Runs `work` with at most `limit` items in flight, and returns the results in input order.

    After a failure nothing new starts, but the items in flight run to their end, so that no effect goes
    unseen. The failure that came first is then raised.
    """
    if limit < 1:
        raise ValueError("`parallel` needs a limit of at least 1")
    waiting, results = enumerate(work), dict[int, T]()
    errors: list[BaseException] = []
    is_open = True

    async def lane() -> None:
        nonlocal is_open
        try:
            while is_open and (item := next(waiting, None)):
                results[item[0]] = await item[1]
        except BaseException as error:
            errors.append(error)
        is_open = False

    lanes: list[asyncio.Task[None]] = []
    try:
        while is_open and len(lanes) < limit:
            lanes.append(start(lane()))
        await asyncio.wait(lanes)
    except asyncio.CancelledError as interruption:
        is_open = False
        await _stop(lanes)
        raise next(filter(is_cancellation, errors), interruption) from None
    finally:
        if isinstance(work, Collection):
            _discard(item for _, item in waiting)
    for later in errors[1:]:
        supersede(errors[0], later)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(results))]
