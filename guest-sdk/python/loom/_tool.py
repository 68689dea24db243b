"""`loom.tool`, which is both the decorator for tools and the calls that a running tool can make."""

import asyncio
import re
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, overload

from . import _host, _json
from ._exports import Tool

In = TypeVar("In")
Out = TypeVar("Out")

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_CANCELLATION_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Attempt:
    """One attempt to run a tool for a step."""

    execution_id: str
    step_id: str
    """The step's id. A repeated id has a number, as in `charge#1`."""
    number: int
    """The first attempt is number 1."""
    idempotency_key: str
    """Every attempt of a step has the same key. Pass it to services that deduplicate requests."""


class _ToolDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[[], Coroutine[Any, Any, Out]], /) -> Tool[None, Out]: ...
    @overload
    def __call__(self, function: Callable[[In], Coroutine[Any, Any, Out]], /) -> Tool[In, Out]: ...
    @overload
    def __call__(self, function: Callable[[], Out], /) -> Tool[None, Out]: ...
    @overload
    def __call__(self, function: Callable[[In], Out], /) -> Tool[In, Out]: ...


class _ToolApi:
    """Use `@loom.tool` to export a function as a tool. Its methods work only inside a running tool."""

    @overload
    def __call__(self, function: Callable[[], Coroutine[Any, Any, Out]], /) -> Tool[None, Out]: ...
    @overload
    def __call__(self, function: Callable[[In], Coroutine[Any, Any, Out]], /) -> Tool[In, Out]: ...
    @overload
    def __call__(self, function: Callable[[], Out], /) -> Tool[None, Out]: ...
    @overload
    def __call__(self, function: Callable[[In], Out], /) -> Tool[In, Out]: ...
    @overload
    def __call__(self, /, *, id: str | None = None, version: str | None = None) -> _ToolDecorator: ...
    def __call__(self, function: Any = None, /, *, id: str | None = None, version: str | None = None) -> Any:
        """Decorates a `def` or an `async def` to export it as a tool. It takes one argument, or none.

        The tool's id is the function's name, unless you pass `id`. The docstring becomes its description.
        """
        if function is None:
            return lambda function: Tool(function, id, version)
        return Tool(function, id, version)

    def attempt(self) -> Attempt:
        """Returns the attempt that is running."""
        _host.require_role("tool", "loom.tool.attempt")
        return Attempt(**vars(_host.tool_context.current()))

    def is_cancelled(self) -> bool:
        """Returns true once the execution is being cancelled.

        An `interruptible` tool that has called this gets five seconds to clean up before it is cut off.
        """
        _host.require_role("tool", "loom.tool.is_cancelled")
        return bool(_host.tool_context.is_cancelled())

    async def wait_cancelled(self) -> None:
        """Waits until `is_cancelled` is true. Race it against the tool's work with `loom.select`."""
        _host.require_role("tool", "loom.tool.wait_cancelled")
        # The host has nothing that a component could wait on, so this polls.
        while not self.is_cancelled():
            await asyncio.sleep(_CANCELLATION_POLL_SECONDS)

    def emit(self, event_type: str, payload: object = None) -> None:
        """Appends a domain event. The host commits it together with the step's outcome."""
        _host.require_role("tool", "loom.tool.emit")
        _host.tool_context.emit(_checked_event_type(event_type), _json.encode(payload))

    def progress(self, delta: str) -> None:
        """Streams provisional text to clients that are watching the execution. The log does not record it."""
        _host.require_role("tool", "loom.tool.progress")
        _host.tool_context.progress(_host.wit_string(delta))

    def report_usage(self, tokens: int, cost_usd: float = 0.0) -> None:
        """Reports tokens and cost that this attempt has used, which the host charges to the budgets.

        Repeated calls add up. The usage counts even if the attempt later fails.
        """
        if type(tokens) is not int or not 0 <= tokens < 2**64:
            raise ValueError(f"`tokens` must be an int that is zero or more, not {tokens!r:.60}")
        if isinstance(cost_usd, bool) or not cost_usd >= 0:
            raise ValueError(f"`cost_usd` must be a number that is zero or more, not {cost_usd!r:.60}")
        self.emit("loom.usage", {"tokens": tokens, "costUsd": float(cost_usd)})


def _checked_event_type(name: str) -> str:
    """Rejects an invalid event type. The host's `emit` for tools cannot return an error, and would trap."""
    text = _host.wit_string(name)
    if not text or text.startswith("__loom") or _CONTROL_CHARACTER.search(text):
        problem = "is empty, contains a control character or starts with `__loom`"
        raise ValueError(f"the event type {name!r:.60} {problem}")
    return text


tool = _ToolApi()
