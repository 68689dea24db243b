"""The operations that invoke other code: a step calls a tool, and a child runs a flow."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, overload

from . import _host, _json
from ._failure import parse
from ._hints import shape_of
from ._operation import Operation
from ._time import Duration, non_negative_millis, optional_non_negative_millis

if TYPE_CHECKING:
    from ._exports import Flow, Tool

In = TypeVar("In")
Out = TypeVar("Out")
T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Retry:
    """A step's retry policy. The defaults match the host's."""

    max_attempts: int = 5
    """The most attempts to make, including the first."""
    backoff: Duration = 0.1
    """The delay before the first retry."""
    multiplier: float = 2.0
    """The factor by which the delay grows after each retry."""
    max_backoff: Duration = 30.0
    """The upper limit on the delay."""


def _retry_policy(retry: Retry | None) -> Any:
    """Converts `retry` for the host. It checks each field, because the bindings trap on a wrong type."""
    if retry is None:
        return None
    if not isinstance(retry, Retry):
        raise TypeError(f"`retry` must be a `loom.Retry`, not {retry!r:.60}")
    if type(retry.max_attempts) is not int:
        raise TypeError(f"`max_attempts` must be an int, not {retry.max_attempts!r:.60}")
    if not 0 <= retry.max_attempts < 2**32:
        raise ValueError(f"`max_attempts` must be from 1 to {2**32 - 1}, not {retry.max_attempts!r:.60}")
    return _host.types.RetryPolicy(
        retry.max_attempts,
        non_negative_millis(retry.backoff),
        float(retry.multiplier),
        non_negative_millis(retry.max_backoff),
    )


class StepOptions(TypedDict, total=False):
    id: str | None
    """The step's name in the log. The default is the tool's name."""
    retry: Retry | None
    """The step's retry policy. It replaces every setting of the manifest's policy."""
    timeout: Duration | None
    """The time limit of each attempt."""


class ChildOptions(TypedDict, total=False):
    id: str | None
    """Sets the child's execution id to `PARENT/ID`. The default is `PARENT/FLOW`."""
    detached: bool
    """If true, the child keeps running when it is abandoned or its parent ends."""
    grants: Iterable[str] | None
    """Restricts the child and its descendants to these tools."""


class Step(Operation[T_co]):
    """One call of a tool. Await it to get the tool's output.

    Cancelling the task that awaits it stops the retries, but a running attempt may still take effect.
    """

    def __init__(self, request: Any, returns: Any) -> None:
        self._request = request
        self._outputs: list[str] = []
        """Holds the output's JSON once the step has succeeded, even if it does not match `returns`."""
        # `parse_output` must not refer to `self`. The reference cycle would keep the step alive, so `__del__`
        # could not warn that it was never awaited.
        outputs = self._outputs

        def parse_output(text: str) -> Any:
            outputs.append(text)
            return parse(text, returns, "invalid_output", f"the output of tool `{request.tool}`")

        super().__init__("loom.step", lambda: _host.concurrent.execute(request), parse_output)


class Child(Operation[T_co]):
    """A child execution, which has its own log. Await it to get the child's output.

    Cancelling the task that awaits it cancels the child, unless the child is detached.
    """

    def __init__(self, request: Any, returns: Any) -> None:
        self._request = request
        super().__init__(
            "loom.child",
            lambda: _host.concurrent.spawn(request),
            lambda text: parse(text, returns, "invalid_output", f"the output of flow `{request.flow}`"),
        )

    def fire_and_forget(self) -> None:
        """Starts the child detached and does not wait for it.

        The flow never learns the outcome, even if the host refuses to start the child.
        """
        if self._is_used:
            raise RuntimeError("`fire_and_forget` was called on a child that has already started")
        self._is_used = True
        self._request.detached = True
        _host.concurrent.abandon(self._open_handle())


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
    """Calls a tool as a step. Await the result to get the tool's output.

    Args:
        tool: A `@loom.tool` function of this component, or the name of any tool that the manifest allows.
        returns: The type of the output. For a decorated function, the default is its return annotation.
        id: The step's name in the log. The default is the tool's name.
        retry: The step's retry policy. It replaces every setting of the manifest's policy.
        timeout: The time limit of each attempt.
    """
    _host.require_role("flow", "loom.step")
    name, returns = _resolve_target(tool, returns, "tool")
    id = name if id is None else _host.wit_string(id)
    request = _host.types.Task(
        id, name, _json.encode(input), _retry_policy(retry), optional_non_negative_millis(timeout), None
    )
    return Step(request, returns)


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
    """Runs a flow as a child execution. Await the result to get the child's output.

    Args:
        flow: A `@loom.flow` function of this component, or the name of any flow that the manifest allows.
        returns: The type of the output. For a decorated function, the default is its return annotation.
        id: Sets the child's execution id to `PARENT/ID`. The default is `PARENT/FLOW`.
        detached: If true, the child keeps running when it is abandoned or its parent ends.
        grants: Restricts the child and its descendants to these tools.
    """
    _host.require_role("flow", "loom.child")
    name, returns = _resolve_target(flow, returns, "flow")
    id = name if id is None else _host.wit_string(id)
    if isinstance(grants, str):
        raise TypeError(f"`grants` must be a list of tool names, such as [{grants!r:.60}]")
    if isinstance(detached, str):
        raise TypeError(f"`detached` must be a bool, not {detached!r:.60}")
    tools = None if grants is None else [_host.wit_string(tool) for tool in grants]
    return Child(_host.types.Child(id, name, _json.encode(input), bool(detached), tools, None), returns)


def _resolve_target(
    target: Tool[Any, Any] | Flow[Any, Any] | str, returns: object, role: str
) -> tuple[str, object]:
    """Returns the name and the output type of a tool or a flow."""
    # Reject a type that JSON cannot represent before the work starts.
    shape_of(returns)
    if isinstance(target, str):
        return _host.wit_string(target), returns
    if getattr(target, "role", None) != role:
        name = getattr(target, "__name__", target)
        raise TypeError(f"`{name}` is not a {role}; decorate it with `@loom.{role}`, or give a {role}'s name")
    output_type = target.output_type if returns is Any else returns
    return target.id, output_type
