"""An asyncio loop over the host's handles.

It takes one completion at a time, and only when nothing can run. So a race is decided, and its losers
have abandoned their handles, before the host can hand them anything.
"""

import asyncio
import itertools
import os
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import Context
from typing import Any, NoReturn, TypeVar, TypeVarTuple, cast

from . import _host, _tracebacks
from ._failure import Failure, from_host
from ._time import millis

T = TypeVar("T")
Args = TypeVarTuple("Args")

_END_SLEEP = vars(asyncio.futures)["_set_result_unless_cancelled"]
"""The callback that marks a timer as `asyncio.sleep`'s. Its first argument is the sleeper's future."""

_numbers = itertools.count()


class Task(asyncio.Task[T]):
    """asyncio keeps tasks in sets. Hashed by address, they would change order whenever the code did."""

    def __init__(self, coroutine: Coroutine[Any, Any, T], **options: Any) -> None:
        self._number = next(_numbers)
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        return self._number


def start(work: Awaitable[T]) -> Task[T]:
    """Runs `work` up to its first wait. The caller, not the loop, must cancel the task or see it end."""

    async def run() -> T:
        return await work

    return Task(run(), loop=asyncio.get_running_loop(), eager_start=True)


class Loop(asyncio.BaseEventLoop):
    """A tool's loop, which has nothing to wait for but time. It acts as its own selector."""

    def __init__(self) -> None:
        super().__init__()
        self._selector = self
        self._tasks: dict[asyncio.Task[Any], None] = {}

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        """As `asyncio.run`: tasks that outlive `main` are cancelled, and may clean up."""
        task: asyncio.Task[T] = self.create_task(main)
        self._main: asyncio.Task[Any] = task
        try:
            return self.run_until_complete(task)
        finally:
            while tasks := list(self._tasks):
                for straggler in tasks:
                    straggler.cancel()
                self.run_until_complete(asyncio.wait(tasks))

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
        self._is_heard = False
        self._has_interrupted = False

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        try:
            return super().run(main)
        except asyncio.CancelledError as error:
            raise self._cancellation or error from None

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
        handle = _host.concurrent.sleep(_host.types.Timer_AfterMs(millis(timer.when() - self.time())))
        self._timers[handle] = timer, sleeper
        self._timer_handles[id(timer)] = handle

    def _timer_handle_cancelled(self, timer: asyncio.TimerHandle) -> None:
        if (handle := self._timer_handles.pop(id(timer), None)) is not None:
            del self._timers[handle]
            _host.concurrent.abandon(handle)

    def select(self, timeout: float | None) -> None:
        if timeout is not None or self._interrupt():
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
            self.call_soon(timer._run)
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
