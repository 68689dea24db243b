"""An asyncio event loop with sockets but no threads. Async tools and `asyncio.run` use it."""

import asyncio
import selectors
import time
from asyncio.selector_events import BaseSelectorEventLoop
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, TypeVarTuple

T = TypeVar("T")
Args = TypeVarTuple("Args")


class _Selector(selectors.SelectSelector):
    def __init__(self, on_deadlock: Callable[[], NoReturn]) -> None:
        super().__init__()
        self._on_deadlock = on_deadlock

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if self.get_map():
            return super().select(timeout)
        if timeout is None:
            self._on_deadlock()
        if timeout:
            time.sleep(timeout)
        return []


class SocketLoop(BaseSelectorEventLoop):
    def __init__(self) -> None:
        super().__init__(_Selector(self._on_deadlock))

    def _on_deadlock(self) -> NoReturn:
        raise RuntimeError("the event loop is deadlocked: it has no timer or request open")

    # The self-pipe lets other threads wake the loop, and there are no other threads.
    def _make_self_pipe(self) -> None:
        pass

    def _close_self_pipe(self) -> None:
        pass

    def _write_to_self(self) -> None:
        pass

    def run_in_executor(self, executor: Any, func: Callable[[*Args], T], *args: *Args) -> asyncio.Future[T]:
        """Runs `func` on the loop's own thread. No task runs until it returns."""
        future: asyncio.Future[T] = self.create_future()
        self.call_soon(self._run_job, future, lambda: func(*args))
        return future

    def _run_job(self, future: asyncio.Future[T], job: Callable[[], T]) -> None:
        if future.cancelled():
            return
        # A worker thread has no running loop, so the job may start one of its own.
        asyncio._set_running_loop(None)
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
        finally:
            asyncio._set_running_loop(self)


def make_default() -> None:
    """Makes `asyncio.run` and `asyncio.new_event_loop` use `SocketLoop`."""
    vars(asyncio.events)["_get_event_loop_policy"]()._loop_factory = SocketLoop
