"""Combinators that run awaitables concurrently without losing a failure or a cancellation."""

import asyncio
from collections.abc import Awaitable, Collection, Coroutine, Iterable, Sequence
from typing import Any, TypeVar

from ._failure import TIMEOUT, Failure, is_cancellation, keep_cancellation
from ._tasks import start_eagerly
from ._time import Duration, non_negative_millis
from ._waits import sleep

T = TypeVar("T")


async def wait_uninterrupted(tasks: Collection[asyncio.Task[Any]]) -> asyncio.CancelledError | None:
    """Waits for `tasks` to finish, even if the calling task is cancelled in the meantime.

    Returns the caller's `CancelledError`, if there was one. The caller must raise it.
    """
    interruption = None
    while not all(task.done() for task in tasks):
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError as error:
            interruption = error
    return interruption


async def _cancel_and_wait(tasks: Sequence[asyncio.Task[Any]]) -> None:
    """Cancels the tasks that are still running, and waits for them to clean up.

    If the execution's cancellation arrives during that cleanup, this raises it, so that it is not lost.
    """
    losers = [task for task in tasks if task.cancel()]
    interruption = await wait_uninterrupted(losers)
    for error in [task.exception() for task in losers if not task.cancelled()]:
        if error and is_cancellation(error):
            raise error
    if interruption:
        raise interruption


def _close_unstarted(work: Iterable[object]) -> None:
    """Closes coroutines that will never start, so that they do not warn that they were never awaited."""
    for item in work:
        if isinstance(item, Coroutine):
            item.close()


async def select(*branches: Awaitable[T]) -> tuple[int, T]:
    """Waits for the first branch to finish. Returns its index and result, or raises its exception.

    The branches start in order. The losing branches are cancelled, so a `receive` among them consumes no
    message.
    """
    if not branches:
        raise ValueError("`select` needs at least one branch")
    tasks: list[asyncio.Task[T]] = []
    try:
        for branch in branches:
            tasks.append(start_eagerly(branch))
            if tasks[-1].done():
                _close_unstarted(branches[len(tasks) :])
                break
        else:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        index = next(index for index, task in enumerate(tasks) if task.done())
        return index, tasks[index].result()
    finally:
        await _cancel_and_wait(tasks)


async def timeout(duration: Duration, work: Awaitable[T]) -> T:
    """Awaits `work`. If it takes longer than `duration`, cancels it and raises the failure `loom.timeout`."""
    try:
        ms = non_negative_millis(duration)
    except (TypeError, ValueError):
        _close_unstarted([work])
        raise
    task: asyncio.Task[T] = start_eagerly(work)
    if task.done():
        return task.result()
    timer: asyncio.Task[Any] = start_eagerly(sleep(duration))
    try:
        await asyncio.wait([task, timer], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            return task.result()
        timer_error = timer.exception()
        if timer_error and is_cancellation(timer_error):
            # The cancellation that failed the timer also fails the operations that `work` has open.
            # Wait for `work` to see the cancellation and clean up.
            await asyncio.wait([task])
            error = task.exception() or timer_error
            keep_cancellation(error, timer_error)
            raise error
        if timer_error:
            raise timer_error
    finally:
        await _cancel_and_wait([task, timer])
    failure = Failure(TIMEOUT, f"timed out after {ms}ms")
    try:
        task.result()
    except BaseException as cleanup_error:
        # Report a cleanup that failed. A saga records each failed compensator as a note on the exception.
        if not isinstance(cleanup_error, asyncio.CancelledError) or hasattr(cleanup_error, "__notes__"):
            raise failure from cleanup_error
    raise failure


async def parallel(limit: int, work: Iterable[Awaitable[T]]) -> list[T]:
    """Awaits the items of `work`, at most `limit` at a time, and returns their results in input order.

    After a failure, `parallel` starts no more items. It waits for the running ones to finish, so that the
    flow misses none of their effects, and then raises the first failure.
    """
    if limit < 1:
        raise ValueError("`parallel` needs a limit of at least 1")
    waiting = enumerate(work)
    results: dict[int, T] = {}
    errors: list[BaseException] = []
    may_start_more = True

    async def worker() -> None:
        nonlocal may_start_more
        try:
            while may_start_more and (entry := next(waiting, None)):
                index, item = entry
                results[index] = await item
        except BaseException as error:
            errors.append(error)
        may_start_more = False

    workers: list[asyncio.Task[None]] = []
    try:
        while may_start_more and len(workers) < limit:
            workers.append(start_eagerly(worker()))
        await asyncio.wait(workers)
    except asyncio.CancelledError as interruption:
        may_start_more = False
        await _cancel_and_wait(workers)
        # The host delivers the execution's cancellation only once, so prefer it to the task's.
        raise next(filter(is_cancellation, errors), interruption) from None
    finally:
        if isinstance(work, Collection):
            _close_unstarted(item for _, item in waiting)
    for later in errors[1:]:
        keep_cancellation(errors[0], later)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(results))]
