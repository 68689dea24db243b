"""Steps and children: work that the host runs for a flow."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, overload

from . import _host, _json
from ._failure import parse
from ._hints import shape
from ._operation import Operation
from ._time import Duration, limit_millis, optional_limit_millis

if TYPE_CHECKING:
    from ._exports import Flow, Tool

In = TypeVar("In")
Out = TypeVar("Out")
T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Retry:
    """How the host repeats a step. The defaults are the host's. `max_attempts` counts the first."""

    max_attempts: int = 5
    backoff: Duration = 0.1
    multiplier: float = 2.0
    max_backoff: Duration = 30.0


def _policy(retry: Retry | None) -> Any:
    """Checks each part, as the bindings trap on a value that is not of the WIT's type."""
    if retry is None:
        return None
    if not isinstance(retry, Retry):
        raise TypeError(f"`retry` is a `loom.Retry`, not {retry!r:.60}")
    if type(retry.max_attempts) is not int:
        raise TypeError(f"`max_attempts` is an int, not {retry.max_attempts!r:.60}")
    if not 0 <= retry.max_attempts < 2**32:
        raise ValueError(f"`max_attempts` is from 1 to {2**32 - 1}, not {retry.max_attempts!r:.60}")
    return _host.types.RetryPolicy(
        retry.max_attempts,
        limit_millis(retry.backoff),
        float(retry.multiplier),
        limit_millis(retry.max_backoff),
    )


class StepOptions(TypedDict, total=False):
    id: str | None
    """Names the step in the log, in place of the tool's name."""
    retry: Retry | None
    """Replaces the whole of the manifest's policy."""
    timeout: Duration | None
    """Limits each attempt."""


class ChildOptions(TypedDict, total=False):
    id: str | None
    """Names the child `PARENT/ID`, in place of `PARENT/FLOW`."""
    detached: bool
    """Lets the child run on when it is abandoned, or its parent ends."""
    grants: Iterable[str] | None
    """Narrows the tools that the child and its descendants may call."""


class Step(Operation[T_co]):
    """One call of a tool. Abandoning it stops its retries, but a running attempt may still take effect."""

    def __init__(self, task: Any, returns: Any) -> None:
        self._task = task
        self._outputs: list[str] = []
        """Holds the output's JSON once the step has succeeded, even if that does not fit `returns`."""
        # `read` must not refer to the step, or `__del__` could not warn that it was never awaited.
        outputs = self._outputs

        def read(text: str) -> Any:
            outputs.append(text)
            return parse(text, returns, "invalid_output", f"the output of tool `{task.tool}`")

        super().__init__("loom.step", lambda: _host.concurrent.execute(task), read)


class Child(Operation[T_co]):
    """An execution with a log of its own. Abandoning it cancels it, unless it is detached."""

    def __init__(self, request: Any, returns: Any) -> None:
        self._request = request
        super().__init__(
            "loom.child",
            lambda: _host.concurrent.spawn(request),
            lambda text: parse(text, returns, "invalid_output", f"the output of flow `{request.flow}`"),
        )

    def fire_and_forget(self) -> None:
        """Starts the child detached, and never hears of it again: not even that the host refused it."""
        if self._is_used:
            raise RuntimeError("`fire_and_forget` was called on a child that has already started")
        self._is_used = self._request.detached = True
        _host.concurrent.abandon(self._begin())


@overload
def step(tool: Tool[None, Out], /, **options: Unpack[StepOptions]) -> Step[Out]: ...
@overload
def step(tool: Tool[In, Out], input: In, /, **options: Unpack[StepOptions]) -> Step[Out]: ...
@overload
def step(
    tool: str, input: object = None, /, *, returns: type[Out], **options: Unpack[StepOptions]
) -> Step[Out]: ...
@overload
def step(
    tool: str, input: object = None, /, *, returns: object = Any, **options: Unpack[StepOptions]
) -> Step[Any]: ...
def step(
    tool: Tool[Any, Any] | str,
    input: object = None,
    /,
    *,
    returns: object = Any,
    id: str | None = None,
    retry: Retry | None = None,
    timeout: Duration | None = None,
) -> Step[Any]:
    """Calls a tool of this component, or any that the manifest allows by name."""
    name, returns = _target(tool, returns, "tool")
    id = name if id is None else _host.text(id)
    task = _host.types.Task(
        id, name, _json.encode(input), _policy(retry), optional_limit_millis(timeout), None
    )
    return Step(task, returns)


@overload
def child(flow: Flow[None, Out], /, **options: Unpack[ChildOptions]) -> Child[Out]: ...
@overload
def child(flow: Flow[In, Out], input: In, /, **options: Unpack[ChildOptions]) -> Child[Out]: ...
@overload
def child(
    flow: str, input: object = None, /, *, returns: type[Out], **options: Unpack[ChildOptions]
) -> Child[Out]: ...
@overload
def child(
    flow: str, input: object = None, /, *, returns: object = Any, **options: Unpack[ChildOptions]
) -> Child[Any]: ...
def child(
    flow: Flow[Any, Any] | str,
    input: object = None,
    /,
    *,
    returns: object = Any,
    id: str | None = None,
    detached: bool = False,
    grants: Iterable[str] | None = None,
) -> Child[Any]:
    """Runs a flow of this component, or any that the manifest allows by name."""
    name, returns = _target(flow, returns, "flow")
    id = name if id is None else _host.text(id)
    if isinstance(grants, str):
        raise TypeError(f"`grants` is a list of tools' names, such as [{grants!r:.60}]")
    if isinstance(detached, str):
        raise TypeError(f"`detached` is a bool, not {detached!r:.60}")
    tools = None if grants is None else [_host.text(tool) for tool in grants]
    return Child(_host.types.Child(id, name, _json.encode(input), bool(detached), tools, None), returns)


def _target(target: Tool[Any, Any] | Flow[Any, Any] | str, returns: object, role: str) -> tuple[str, object]:
    shape(returns)  # A type with no JSON form must be refused before the work is done.
    if isinstance(target, str):
        return _host.text(target), returns
    if getattr(target, "role", None) != role:
        name = getattr(target, "__name__", target)
        raise TypeError(f"`{name}` is not a {role}; decorate it with `@loom.{role}`, or give a {role}'s name")
    return target.id, target.output_type if returns is Any else returns
