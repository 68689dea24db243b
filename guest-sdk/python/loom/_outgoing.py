"""The steps that reach other executions: `loom.call` and `loom.publish`."""

from dataclasses import dataclass
from typing import Any, TypeVar, Unpack, overload

from . import _host
from ._declarations import Request
from ._invocations import Step, StepOptions, step

In = TypeVar("In")
Out = TypeVar("Out")


@overload
def call(to: str, request: Request[In, Out], payload: In, /, **options: Unpack[StepOptions]) -> Step[Out]: ...
@overload
def call(to: str, request: Request[None, Out], /, **options: Unpack[StepOptions]) -> Step[Out]: ...
@overload
def call(
    to: str, request: str, payload: object = None, /, *, returns: type[Out], **options: Unpack[StepOptions]
) -> Step[Out]: ...
@overload
def call(
    to: str, request: str, payload: object = None, /, *, returns: object = Any, **options: Unpack[StepOptions]
) -> Step[Any]: ...
def call(
    to: str,
    request: Request[Any, Any] | str,
    payload: object = None,
    /,
    *,
    returns: object = Any,
    **options: Unpack[StepOptions],
) -> Step[Any]:
    """Sends a request to the execution `to`. Await the result to get the reply, or the handler's failure.

    This is a step of the built-in tool `loom.call`, which the flow's `tools` must list.

    Args:
        request: A `loom.request`, or the request's name.
        returns: The type of the reply. For a `loom.request`, the default is the type that it declares.
    """
    _host.require_role("flow", "loom.call")
    if isinstance(request, Request):
        returns = request.output_type if returns is Any else returns
        request = request.name
    input = {"to": _host.wit_string(to), "name": _host.wit_string(request), "payload": payload}
    return step("loom.call", input, returns=returns, **options)


@dataclass(frozen=True)
class Published:
    """The result of `loom.publish`."""

    executions: list[str]
    """The ids of the executions that the event started, one for each flow that subscribes to it."""


def publish(
    event_type: str, payload: object = None, *, id: str | None = None, subject: str | None = None
) -> Step[Published]:
    """Publishes an event, which starts every flow that lists `event_type` in its `on`.

    This is a step of the built-in tool `loom.publish`, which the flow's `tools` must list.

    Args:
        payload: The input of each flow that starts.
        id: The event's id. A second event with the same id starts nothing.
        subject: The subject of the executions that start.
    """
    _host.require_role("flow", "loom.publish")
    input = {"type": _host.wit_string(event_type), "payload": payload}
    if id is not None:
        input["id"] = _host.wit_string(id)
    if subject is not None:
        input["subject"] = _host.wit_string(subject)
    return step("loom.publish", input, returns=Published)
