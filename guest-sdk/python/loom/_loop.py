"""The asyncio event loops that run flows and async tools.

A flow's loop takes one completion from the host at a time, and only when no task can run. The losers of a
race have therefore abandoned their handles before the host can deliver anything to them.

Two kinds of cancellation appear here. The *execution's cancellation* is the failure `loom.cancelled`, which
the host delivers once, to every open handle. A *task's cancellation* is asyncio's `CancelledError`.
"""

import asyncio
import itertools
import os
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextvars import Context
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, TypeVarTuple, cast
from weakref import WeakValueDictionary

from . import _host, _tracebacks
from ._failure import Failure, from_host, is_cancellation, leaf_exceptions
from ._net.errors import NO_NETWORK_IN_FLOW
from ._net.loop import SocketLoop
from ._tasks import Task
from ._time import clamped_millis

if TYPE_CHECKING:
    from ._dispatcher import Dispatcher

T = TypeVar("T")
Args = TypeVarTuple("Args")

_SLEEP_CALLBACK = vars(asyncio.futures)["_set_result_unless_cancelled"]
"""The timer callback that `asyncio.sleep` uses. Its first argument is the future that `sleep` awaits."""


class _BaseLoop(asyncio.BaseEventLoop):
    """Tracks tasks and async generators, so that it can stop them in a fixed order."""

    def __init__(self) -> None:
        super().__init__()
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._generators: WeakValueDictionary[int, AsyncGenerator[Any, Any]] = WeakValueDictionary()
        """The async generators, in the order that they started. asyncio's own set is ordered by address."""
        self._generator_numbers = itertools.count()
        self._generator_closers: set[asyncio.Task[Any]] = set()
        """The tasks that run the cleanup of unfinished generators."""

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        """Runs `main`. Like `asyncio.run`, it then stops any remaining tasks and generators.

        It waits for them to clean up.
        """
        task: asyncio.Task[T] = self.create_task(main)
        self._main: asyncio.Task[Any] = task
        error = None
        try:
            self.run_until_complete(task)
        except BaseException as raised:
            error = raised
        # What follows must not be in a `finally` block. There, `sys.exception()` would make every task
        # appear to be handling `error`.
        self._finish_handlers()
        while self._tasks or self._generators:
            self._stop_remaining()
        if error is not None:
            raise error
        return task.result()

    def _finish_handlers(self) -> None:
        """Runs after the main task has ended, while the other tasks still run."""

    def _stop_remaining(self) -> None:
        if not self._tasks:
            _, newest = self._generators.popitem()
            self._asyncgen_finalizer_hook(newest)
        tasks = list(self._tasks)
        for task in tasks:
            if task not in self._generator_closers:
                task.cancel()
        if tasks:
            self.run_until_complete(asyncio.wait(tasks))

    def _asyncgen_firstiter_hook(self, generator: AsyncGenerator[Any, Any]) -> None:
        self._generators[next(self._generator_numbers)] = generator

    def _asyncgen_finalizer_hook(self, generator: AsyncGenerator[Any, Any]) -> None:
        async def close() -> None:
            await generator.aclose()

        closer = self.create_task(close())
        self._generator_closers.add(closer)
        closer.add_done_callback(self._generator_closers.discard)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task = Task(coro, loop=self, **options)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        return task

    def _deadlock(self, message: str) -> NoReturn:
        # Trap, as the other SDKs do. An exception would not help, because no handler could make progress.
        print(message, _tracebacks.format_tasks(self._tasks), sep="\n", file=sys.stderr)
        os.abort()


class Loop(_BaseLoop, SocketLoop):
    """The event loop of a tool, which waits for timers and sockets."""

    def _on_deadlock(self) -> NoReturn:
        self._deadlock("the tool is deadlocked: it awaits something, but has no timer or request open")


class FlowLoop(_BaseLoop):
    """The event loop of a flow.

    Every timer is a durable timer in the host, so asyncio's own heap of timers stays empty.
    """

    def __init__(self) -> None:
        super().__init__()
        self._waiters: dict[int, asyncio.Future[str]] = {}
        """Maps the handle of each open `Operation` to the future that waits for its outcome."""
        self._timers: dict[int, tuple[asyncio.TimerHandle, asyncio.Future[Any] | None]] = {}
        """Maps a handle to its asyncio timer and its sleeper, the future that `asyncio.sleep` awaits.

        A timer with no sleeper is a deadline, such as the timeout of `asyncio.wait_for`.
        """
        self._timer_handles: dict[int, int] = {}
        """Maps `id(timer)` to its handle. Two timers with the same deadline and callback compare equal."""
        self.dispatcher: Dispatcher | None = None
        """This is `None` unless the flow has called `loom.handle`, `until` or `finish_requests`."""
        self.cancellation: Failure | None = None
        """The execution's cancellation, once it has arrived."""
        self._tasks_at_cancellation: dict[Task[Any], None] = {}
        """The tasks that were running when the execution was cancelled."""
        self._has_raised_cancellation = False
        """True once an operation or an `asyncio.sleep` has failed with the execution's cancellation."""
        self._has_cancelled_main = False

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        try:
            return super().run(main)
        except asyncio.CancelledError as error:
            if self.cancellation is None:
                raise
            # Keep `error` as the cause if it has notes. A saga adds one for each compensator that failed.
            raise self.cancellation from (error if hasattr(error, "__notes__") else None)

    def may_take_requests(self) -> bool:
        return self.cancellation is None and not self._main.done()

    def _finish_handlers(self) -> None:
        if self.dispatcher:
            self.dispatcher.finish()

    def abandon_all(self) -> None:
        """Abandons what `run` has left open, such as a `call_later`. An entity then runs the loop again."""
        self.dispatcher = None
        while self._waiters or self._timers or cast(Any, self)._ready:
            for waiter in self._waiters.values():
                waiter.cancel()
            for timer, _ in list(self._timers.values()):
                timer.cancel()
            # A loop that is stopped first runs its ready callbacks once, and does not wait for the host.
            self.stop()
            self.run_forever()

    def run_in_executor(self, executor: Any, func: Callable[[*Args], T], *args: *Args) -> NoReturn:
        raise RuntimeError("a flow has no threads; call the function directly, or make it a tool")

    async def _refuse_network(self, *args: Any, **options: Any) -> NoReturn:
        raise RuntimeError(NO_NETWORK_IN_FLOW)

    getaddrinfo = create_connection = sock_connect = _refuse_network

    def _write_to_self(self) -> None:
        pass

    def create_future(self) -> asyncio.Future[Any]:
        self._update_cleanup_state()
        return super().create_future()

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        self._update_cleanup_state()
        return super().create_task(coro, **options)

    def _update_cleanup_state(self) -> None:
        """Records whether the current task is still handling a cancellation.

        This runs when a task is about to wait, because `sys.exception()` works only from inside the task.
        """
        if not self._tasks_at_cancellation:
            return
        task = asyncio.current_task(self)
        if isinstance(task, Task) and task in self._tasks_at_cancellation:
            if _is_handling_cancellation():
                task.is_cleaning_up = True
            else:
                task.end_cleanup()

    def _begin_cancellation(self, failure: Failure) -> None:
        """Defers `cancel` for each task that is waiting on the host when the execution is cancelled.

        The open operations fail one at a time. Each task must see its failure before a sibling cancels it.
        An `until` has no handle of its own, so it fails now.
        """
        untils = self.dispatcher.waiters() if self.dispatcher else ()
        sleepers = [sleeper for _, sleeper in self._timers.values() if sleeper]
        waiters = {*self._waiters.values(), *sleepers, *untils}
        reached = []
        for task in sorted(asyncio.all_tasks(self), key=hash):
            if isinstance(task, Task):
                self._tasks_at_cancellation[task] = None
                task.is_cleaning_up = cast(Any, task)._fut_waiter in waiters
                if task.is_cleaning_up:
                    reached.append(task)
        for until in untils:
            # Each task gets its own exception, because a saga adds to the one that it handles.
            self._fail(until, Failure(failure.code, failure.message, data=failure.data, kind=failure.kind))
        if self.dispatcher:
            self.dispatcher.stop_accepting()
            # A handler's failure goes only to its caller. So the flow and each handler must see the
            # cancellation for themselves, even if they wait only for a lock that a failing handler releases.
            requests = {self.dispatcher.request_of(task) for task in reached}
            self.dispatcher.cancel_handlers(failure, excluding=requests)
            if None not in requests:
                self._has_cancelled_main = True
                self._main.cancel()

    async def wait(self, handle: int) -> str:
        """Waits for the outcome of `handle`. If the task is cancelled first, abandons the handle."""
        self._waiters[handle] = self.create_future()
        try:
            return await self._waiters[handle]
        finally:
            if self._waiters.pop(handle, None) is not None:
                _host.concurrent.abandon(handle)

    def call_at(
        self, when: float, callback: Callable[[*Args], object], *args: *Args, context: Context | None = None
    ) -> asyncio.TimerHandle:
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        sleeper = cast(Any, args)[0] if callback is _SLEEP_CALLBACK else None
        self._start_host_timer(timer, sleeper)
        return timer

    def _start_host_timer(self, timer: asyncio.TimerHandle, sleeper: asyncio.Future[Any] | None) -> None:
        handle = _host.concurrent.sleep(_host.types.Timer_AfterMs(clamped_millis(timer.when() - self.time())))
        self._timers[handle] = timer, sleeper
        self._timer_handles[id(timer)] = handle

    def _timer_handle_cancelled(self, timer: asyncio.TimerHandle) -> None:
        if (handle := self._timer_handles.pop(id(timer), None)) is not None:
            del self._timers[handle]
            _host.concurrent.abandon(handle)

    def _run_once(self) -> None:
        """Replaces asyncio's own iteration, most of which is about its timers and its selector."""
        state = cast(Any, self)
        ready = state._ready
        if not ready and not state._stopping:
            self._await_host()
        for _ in range(len(ready)):
            callback = ready.popleft()
            if not callback._cancelled:
                callback._run()

    def _await_host(self) -> None:
        dispatcher = self.dispatcher
        if dispatcher:
            if dispatcher.wake_one():
                return
            dispatcher.update_accept()
        if self._end_stuck_cleanup() or self._cancel_main_if_needed():
            return
        accept_handle = dispatcher.accept_handle if dispatcher else None
        if not self._waiters and not self._timers and accept_handle is None:
            if dispatcher and dispatcher.cancel_stranded_handler():
                return
            self._deadlock(
                "the flow is deadlocked: it awaits something, "
                "but has no step, child, gate, timer or receive open"
            )
        completion = _host.concurrent.next()
        handle = completion.handle
        outcome = completion.outcome
        failure = from_host(outcome.value) if isinstance(outcome, _host.results.Err) else None
        if dispatcher and handle == accept_handle:
            dispatcher.accept_handle = None
        if failure and failure.is_cancelled():
            if self.cancellation is None:
                self._begin_cancellation(failure)
            self.cancellation = failure
        if dispatcher and handle == accept_handle:
            if failure is None:
                dispatcher.start_handler(handle, outcome.value)
            elif not failure.is_cancelled():
                raise failure
        elif handle in self._timers:
            self._end_timer(handle, failure)
        elif failure:
            self._fail(self._waiters.pop(handle), failure)
        else:
            self._waiters.pop(handle).set_result(outcome.value)

    def _end_timer(self, handle: int, failure: Failure | None) -> None:
        timer, sleeper = self._timers.pop(handle)
        del self._timer_handles[id(timer)]
        if failure is None:
            self.call_soon(_fire_timer, timer)
        elif sleeper is not None:
            self._fail(sleeper, failure)
        elif failure.is_cancelled():
            # A deadline has no future to fail, and it must still apply during cleanup. Start it again.
            self._start_host_timer(timer, None)
        else:
            raise failure

    def _fail(self, waiter: asyncio.Future[Any], failure: Failure) -> None:
        self._has_raised_cancellation |= failure.is_cancelled()
        waiter.set_exception(failure)

    def _end_stuck_cleanup(self) -> bool:
        """Carries out one task's deferred `cancel` if no handle is open. Returns true if it did.

        With no handle open, a task that is cleaning up is waiting for something that cannot happen.
        """
        if self._waiters or self._timers:
            return False
        return any(task.end_cleanup() for task in self._tasks_at_cancellation)

    def _cancel_main_if_needed(self) -> bool:
        """Cancels the main task if the execution's cancellation cannot reach it. Returns true if it did.

        This happens if the cancellation failed only deadlines, so that no task saw it. It also happens if a
        task saw the cancellation but left the rest of the flow waiting with no handle open.
        """
        if self.cancellation is None or self._has_cancelled_main or self._waiters:
            return False
        if self._timers and self._has_raised_cancellation:
            return False
        if any(sleeper for _, sleeper in self._timers.values()):
            return False
        self._has_cancelled_main = True
        return self._main.cancel()


def _fire_timer(timer: asyncio.TimerHandle) -> None:
    Task.is_timer_firing = True
    try:
        timer._run()
    finally:
        Task.is_timer_firing = False


def _is_handling_cancellation() -> bool:
    error = sys.exception()
    while error is not None:
        for leaf in leaf_exceptions(error):
            if is_cancellation(leaf) or isinstance(leaf, asyncio.CancelledError):
                return True
        error = error.__context__
    return False
