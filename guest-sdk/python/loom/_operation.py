"""What every call that waits has in common."""

import asyncio
import warnings
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar, cast

from . import _host
from ._loop import FlowLoop

T_co = TypeVar("T_co", covariant=True)


class Operation(Coroutine[Any, Any, T_co]):
    """A coroutine over one handle. It starts when awaited, and cancelling its task abandons it."""

    _is_used = True
    _is_forgotten = False
    """Whether nothing has awaited or closed it."""

    def __init__(
        self, what: str, begin: Callable[[], int], finish: Callable[[str], T_co], *, reopens: bool = False
    ) -> None:
        _host.require("flow", what)
        self._what, self._begin, self._finish, self._reopens = what, begin, finish, reopens
        self._coroutine: Coroutine[Any, Any, T_co] | None = None
        self._is_used, self._is_forgotten = False, True

    async def _run(self) -> T_co:
        if self._is_used:
            raise RuntimeError(f"this `{self._what}` was awaited before; call it again, or share a task")
        self._is_used, self._is_forgotten = True, False
        try:
            return self._finish(await cast(FlowLoop, asyncio.get_running_loop()).wait(self._begin()))
        except (asyncio.CancelledError, GeneratorExit):
            self._is_used, self._coroutine = not self._reopens, None
            raise

    def _driven(self) -> Coroutine[Any, Any, T_co]:
        self._coroutine, self._is_forgotten = self._coroutine or self._run(), False
        return self._coroutine

    def __await__(self) -> Generator[Any, None, T_co]:
        return self._run().__await__()

    def send(self, value: Any, /) -> Any:
        return self._driven().send(value)

    def throw(self, *error: Any) -> Any:
        try:
            return self._driven().throw(*error)
        finally:
            # Also when its task was cancelled before it began, so that `_run` saw nothing.
            self._coroutine = None

    def close(self) -> None:
        self._driven().close()
        self._is_used, self._coroutine = self._is_used or not self._reopens, None

    def __del__(self) -> None:
        if self._is_forgotten and not self._is_used:
            warnings.warn(
                f"`{self._what}` was never awaited, so it did nothing", RuntimeWarning, stacklevel=2
            )
