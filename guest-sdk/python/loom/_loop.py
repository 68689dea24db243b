"""An asyncio loop over the host's handles.

It takes one completion at a time, and only when nothing can run. So a race is decided, and its losers
have abandoned their handles, before the host can hand them anything.
"""

import asyncio
import itertools
import os
import sys
import time
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextvars import Context
from typing import Any, NoReturn, TypeVar, TypeVarTuple, cast
from weakref import WeakValueDictionary

from . import _host, _tracebacks
from ._failure import Failure, from_host, is_cancellation, leaves
from ._tasks import Task
from ._time import clamped_millis

T = TypeVar("T")
Args = TypeVarTuple("Args")

_END_SLEEP = vars(asyncio.futures)["_set_result_unless_cancelled"]
"""The callback that marks a timer as `asyncio.sleep`'s. Its first argument is the sleeper's future."""


class Loop(asyncio.BaseEventLoop):
    """A tool's loop, which has nothing to wait for but time. It acts as its own selector."""

    def __init__(self) -> None:
        super().__init__()
        self._selector = self
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._generators: WeakValueDictionary[int, AsyncGenerator[Any, Any]] = WeakValueDictionary()
        """In the order that they began. asyncio's own set is ordered by address."""
        self._generator_numbers = itertools.count()
        self._closers: set[asyncio.Task[Any]] = set()
        """The tasks that run the cleanup of unfinished generators."""

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        """As `asyncio.run`: tasks and generators that outlive `main` are stopped, and may clean up."""
        task: asyncio.Task[T] = self.create_task(main)
        self._main: asyncio.Task[Any] = task
        error = None
        try:
            self.run_until_complete(task)
        except BaseException as raised:
            error = raised
        # Not in a `finally`, where every task would seem to be handling `error`.
        while self._tasks or self._generators:
            self._stop_leftovers()
        if error is not None:
            raise error
        return task.result()

    def _stop_leftovers(self) -> None:
        if not self._tasks:
            _, newest = self._generators.popitem()
            self._asyncgen_finalizer_hook(newest)
        tasks = list(self._tasks)
        for task in tasks:
            if task not in self._closers:
                task.cancel()
        if tasks:
            self.run_until_complete(asyncio.wait(tasks))

    def _asyncgen_firstiter_hook(self, generator: AsyncGenerator[Any, Any]) -> None:
        self._generators[next(self._generator_numbers)] = generator

    def _asyncgen_finalizer_hook(self, generator: AsyncGenerator[Any, Any]) -> None:
        async def close() -> None:
            await generator.aclose()

        closer = self.create_task(close())
        self._closers.add(closer)
        closer.add_done_callback(self._closers.discard)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task = Task(coro, loop=self, **options)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        return task

    def run_in_executor(self, executor: Any, func: Callable[[*Args], T], *args: *Args) -> NoReturn:
        raise RuntimeError("a component has no threads; call the function directly, or make it a tool")

    def select(self, timeout: float | None) -> None:
        if timeout is None:
            self._deadlock("the tool is deadlocked: it awaits something, but has no timer open")
        if timeout:
            time.sleep(timeout)

    def _deadlock(self, message: str) -> NoReturn:
        # A trap, as in the other SDKs: no handler could make progress.
        print(message, _tracebacks.of_tasks(self._tasks), sep="\n", file=sys.stderr)
        os.abort()

    def _process_events(self, events: None) -> None:
        pass

    def _write_to_self(self) -> None:
        pass


class FlowLoop(Loop):
    """A flow's loop. Every timer is one of the host's, so asyncio's own heap stays empty."""

    def __init__(self) -> None:
        super().__init__()
        self._waits: dict[int, asyncio.Future[str]] = {}
        self._timers: dict[int, tuple[asyncio.TimerHandle, asyncio.Future[Any] | None]] = {}
        self._timer_handles: dict[int, int] = {}
        """By the `id` of a timer, as two with one deadline and callback are equal."""
        self._cancellation: Failure | None = None
        self._struck: dict[Task[Any], None] = {}
        """The tasks that were running when the execution was cancelled."""
        self._is_heard = False
        self._has_interrupted = False

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        try:
            return super().run(main)
        except asyncio.CancelledError as error:
            if self._cancellation is None:
                raise
            # A saga leaves a note for each compensator that failed.
            raise self._cancellation from (error if hasattr(error, "__notes__") else None)

    def create_future(self) -> asyncio.Future[Any]:
        self._note_cleanup()
        return super().create_future()

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        self._note_cleanup()
        return super().create_task(coro, **options)

    def _note_cleanup(self) -> None:
        """Called as a task is about to wait, since only the task itself can see what it is handling."""
        if not self._struck:
            return
        task = asyncio.current_task(self)
        if isinstance(task, Task) and task in self._struck:
            if _is_handling_cancellation():
                task.is_cleaning_up = True
            else:
                task.end_cleanup()

    def _strike(self) -> None:
        """Every open wait is about to fail. Each task must hear that before a sibling can cancel it."""
        waiters = {*self._waits.values(), *(sleeper for _, sleeper in self._timers.values() if sleeper)}
        for task in sorted(asyncio.all_tasks(self), key=hash):
            if isinstance(task, Task):
                self._struck[task] = None
                task.is_cleaning_up = cast(Any, task)._fut_waiter in waiters

    async def wait(self, handle: int) -> str:
        """The outcome of `handle`, which is abandoned if the task is cancelled first."""
        self._waits[handle] = self.create_future()
        try:
            return await self._waits[handle]
        finally:
            if self._waits.pop(handle, None) is not None:
                _host.concurrent.abandon(handle)

    def call_at(
        self, when: float, callback: Callable[[*Args], object], *args: *Args, context: Context | None = None
    ) -> asyncio.TimerHandle:
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        self._arm(timer, cast(Any, args)[0] if callback is _END_SLEEP else None)
        return timer

    def _arm(self, timer: asyncio.TimerHandle, sleeper: asyncio.Future[Any] | None) -> None:
        handle = _host.concurrent.sleep(_host.types.Timer_AfterMs(clamped_millis(timer.when() - self.time())))
        self._timers[handle] = timer, sleeper
        self._timer_handles[id(timer)] = handle

    def _timer_handle_cancelled(self, timer: asyncio.TimerHandle) -> None:
        if (handle := self._timer_handles.pop(id(timer), None)) is not None:
            del self._timers[handle]
            _host.concurrent.abandon(handle)

    def select(self, timeout: float | None) -> None:
        if timeout is not None or self._end_stuck_cleanup() or self._interrupt():
            return
        if not self._waits and not self._timers:
            self._deadlock(
                "the flow is deadlocked: it awaits something, "
                "but has no step, child, gate, timer or receive open"
            )
        completion = _host.concurrent.next()
        handle, outcome = completion.handle, completion.outcome
        failure = from_host(outcome.value) if isinstance(outcome, _host.results.Err) else None
        if failure and failure.is_cancelled():
            if self._cancellation is None:
                self._strike()
            self._cancellation = failure
        if handle in self._timers:
            self._end_timer(handle, failure)
        elif failure:
            self._fail(self._waits.pop(handle), failure)
        else:
            self._waits.pop(handle).set_result(outcome.value)

    def _end_timer(self, handle: int, failure: Failure | None) -> None:
        timer, sleeper = self._timers.pop(handle)
        del self._timer_handles[id(timer)]
        if failure is None:
            self.call_soon(_ring, timer)
        elif sleeper is not None:
            self._fail(sleeper, failure)
        elif failure.is_cancelled():
            # A deadline, such as `wait_for`'s, has nobody to tell and still holds for the cleanup.
            self._arm(timer, None)
        else:
            raise failure

    def _fail(self, waiter: asyncio.Future[Any], failure: Failure) -> None:
        self._is_heard |= failure.is_cancelled()
        waiter.set_exception(failure)

    def _end_stuck_cleanup(self) -> bool:
        """Lets `cancel` through to a cleanup that waits for something that can no longer happen."""
        if self._waits or self._timers:
            return False
        return any(task.end_cleanup() for task in self._struck)

    def _interrupt(self) -> bool:
        """Cancels the flow's task if the execution's cancellation has no other way to reach it.

        That is when it struck only deadlines, or when whoever heard it has left the flow stuck.
        """
        if self._cancellation is None or self._has_interrupted or self._waits:
            return False
        if self._timers and (self._is_heard or any(sleeper for _, sleeper in self._timers.values())):
            return False
        self._has_interrupted = True
        return self._main.cancel()


def _ring(timer: asyncio.TimerHandle) -> None:
    Task.is_deadline_due = True
    try:
        timer._run()
    finally:
        Task.is_deadline_due = False


def _is_handling_cancellation() -> bool:
    error = sys.exception()
    while error is not None:
        if any(is_cancellation(leaf) or isinstance(leaf, asyncio.CancelledError) for leaf in leaves(error)):
            return True
        error = error.__context__
    return False
