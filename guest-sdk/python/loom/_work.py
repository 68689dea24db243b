"""Steps and children: work that the host runs for a flow."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, overload

from . import _host, _json
from ._failure import parse
from ._operation import Operation
from ._time import Duration, millis, optional_millis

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
        super().__init__(
            "loom.step",
            lambda: _host.concurrent.execute(task),
            lambda text: parse(text, returns, "invalid_output", f"the output of tool `{task.tool}`"),
        )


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
    policy = retry and _host.types.RetryPolicy(
        retry.max_attempts, millis(retry.backoff), float(retry.multiplier), millis(retry.max_backoff)
    )
    id = name if id is None else _host.text(id)
    task = _host.types.Task(id, name, _json.encode(input), policy, optional_millis(timeout), None)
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
    tools = None if grants is None else [_host.text(tool) for tool in grants]
    return Child(_host.types.Child(id, name, _json.encode(input), bool(detached), tools, None), returns)


def _target(target: Tool[Any, Any] | Flow[Any, Any] | str, returns: object, role: str) -> tuple[str, object]:
    if isinstance(target, str):
        return _host.text(target), returns
    if getattr(target, "role", None) != role:
        name = getattr(target, "__name__", target)
        raise TypeError(f"`{name}` is not a {role}; decorate it with `@loom.{role}`, or give a {role}'s name")
    return target.id, target.output_type
