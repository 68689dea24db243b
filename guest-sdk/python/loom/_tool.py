"""`loom.tool`: the decorator, and what a running tool may ask of the host."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, overload

from . import _host, _json
from ._exports import Tool
from ._record import checked_event_type

In = TypeVar("In")
Out = TypeVar("Out")


@dataclass(frozen=True)
class Attempt:
    """One run of a tool for a step."""

    execution_id: str
    step_id: str
    """Numbered if it repeats: `charge#1`."""
    number: int
    """Counts from 1."""
    idempotency_key: str
    """The same for every attempt of one step. Pass it to services that deduplicate requests."""


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[[], Coroutine[Any, Any, Out]], /) -> Tool[None, Out]: ...
    @overload
    def __call__(self, function: Callable[[In], Coroutine[Any, Any, Out]], /) -> Tool[In, Out]: ...
    @overload
    def __call__(self, function: Callable[[], Out], /) -> Tool[None, Out]: ...
    @overload
    def __call__(self, function: Callable[[In], Out], /) -> Tool[In, Out]: ...


class _Tools:
    @overload
    def __call__(self, function: Callable[[], Coroutine[Any, Any, Out]], /) -> Tool[None, Out]: ...
    @overload
    def __call__(self, function: Callable[[In], Coroutine[Any, Any, Out]], /) -> Tool[In, Out]: ...
    @overload
    def __call__(self, function: Callable[[], Out], /) -> Tool[None, Out]: ...
    @overload
    def __call__(self, function: Callable[[In], Out], /) -> Tool[In, Out]: ...
    @overload
    def __call__(self, /, *, id: str | None = None, version: str | None = None) -> _Decorator: ...
    def __call__(self, function: Any = None, /, *, id: str | None = None, version: str | None = None) -> Any:
        """Exports a function that takes one value, or none. Its name is its id, unless one is given."""
        if function is None:
            return lambda function: Tool(function, id, version)
        return Tool(function, id, version)

    def attempt(self) -> Attempt:
        """The attempt that is running."""
        _host.require("tool", "loom.tool.attempt")
        return Attempt(**vars(_host.tool_context.current()))

    def emit(self, event_type: str, payload: object = None) -> None:
        """Appends a domain event, committed with the step's outcome."""
        _host.require("tool", "loom.tool.emit")
        _host.tool_context.emit(checked_event_type(event_type), _json.encode(payload))

    def progress(self, delta: str) -> None:
        """Sends provisional text to whoever is watching. It is not journaled."""
        _host.require("tool", "loom.tool.progress")
        _host.tool_context.progress(_host.text(delta))

    def report_usage(self, tokens: int, cost_usd: float = 0.0) -> None:
        """Adds to what this attempt has used, for budgets. It counts even if the attempt then fails."""
        if type(tokens) is not int or not 0 <= tokens < 2**64:
            raise ValueError(f"`tokens` is an int that is zero or more, not {tokens!r:.60}")
        if isinstance(cost_usd, bool) or not cost_usd >= 0:
            raise ValueError(f"`cost_usd` is a number that is zero or more, not {cost_usd!r:.60}")
        self.emit("loom.usage", {"tokens": tokens, "costUsd": float(cost_usd)})


tool = _Tools()
