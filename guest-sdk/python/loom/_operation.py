"""`Operation`, the awaitable behind every step, child, gate, timer and receive."""

import asyncio
import warnings
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar, cast

from . import _host
from ._loop import FlowLoop

T_co = TypeVar("T_co", covariant=True)


class Skip(Exception):
    """An operation's `parse_output` raises this to discard the outcome, and wait for another."""


class Operation(Coroutine[Any, Any, T_co]):
    """A coroutine that waits for a step, a child, a gate, a timer or a message.

    The operation starts when you await it. Cancelling the task that awaits it abandons the operation.
    """

    # `__del__` reads these defaults if `__init__` raises.
    _is_used = True
    """True if the operation cannot be started, because it is running or has ended."""
    _is_untouched = False
    """True until something awaits or closes the operation."""

    def __init__(
        self,
        name: str,
        open_handle: Callable[[], int],
        parse_output: Callable[[str], T_co],
        *,
        can_reopen: bool = False,
    ) -> None:
        _host.require_role("flow", name)
        self._name = name
        self._open_handle = open_handle
        self._parse_output = parse_output
        self._can_reopen = can_reopen
        """True if the operation may be awaited again after it was abandoned."""
        self._coroutine: Coroutine[Any, Any, T_co] | None = None
        self._is_used = False
        self._is_untouched = True

    async def _run(self) -> T_co:
        if self._is_used:
            raise RuntimeError(
                f"this `{self._name}` has already been awaited; "
                "call it again, or wrap it in a task to share its result"
            )
        self._is_used = True
        self._is_untouched = False
        try:
            loop = cast(FlowLoop, asyncio.get_running_loop())
            while True:
                try:
                    return self._parse_output(await loop.wait(self._open_handle()))
                except Skip:
                    continue
        except (asyncio.CancelledError, GeneratorExit):
            self._is_used = not self._can_reopen
            self._coroutine = None
            raise

    def _current_coroutine(self) -> Coroutine[Any, Any, T_co]:
        """Returns the coroutine that `send`, `throw` and `close` act on, and creates it on first use."""
        if self._coroutine is None:
            self._coroutine = self._run()
        self._is_untouched = False
        return self._coroutine

    def __await__(self) -> Generator[Any, None, T_co]:
        return self._run().__await__()

    def send(self, value: Any, /) -> Any:
        return self._current_coroutine().send(value)

    def throw(self, *error: Any) -> Any:
        try:
            return self._current_coroutine().throw(*error)
        finally:
            # If the task was cancelled before it started, `_run` never ran, so it could not reset this.
            self._coroutine = None

    def close(self) -> None:
        self._current_coroutine().close()
        if not self._can_reopen:
            self._is_used = True
        self._coroutine = None

    def __del__(self) -> None:
        if self._is_untouched and not self._is_used:
            warnings.warn(
                f"`{self._name}` was never awaited, so it did nothing", RuntimeWarning, stacklevel=2
            )
