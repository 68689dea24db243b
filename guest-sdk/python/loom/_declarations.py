"""`loom.request`, which declares a request's name and types for a flow and for its callers."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar, overload

In = TypeVar("In")
Out = TypeVar("Out")


@dataclass(frozen=True)
class Request(Generic[In, Out]):
    """A request that takes an `In` and is answered with an `Out`. Create it with `loom.request`."""

    name: str
    payload_type: Any
    output_type: Any


@overload
def request(name: str, payload: type[In], *, returns: type[Out]) -> Request[In, Out]: ...
@overload
def request(name: str, *, returns: type[Out]) -> Request[Any, Out]: ...
@overload
def request(name: str, payload: type[In]) -> Request[In, Any]: ...
@overload
def request(name: str, payload: object = Any, *, returns: object = Any) -> Request[Any, Any]: ...
def request(name: str, payload: object = Any, *, returns: object = Any) -> Request[Any, Any]:
    """Declares the request `name`, with the types of its payload and of its reply.

    List it in `@loom.flow(requests=[…])`, so that generated clients know it. Pass it to `loom.handle` and
    `loom.call`, so that a type checker can check both sides.
    """
    if not isinstance(name, str):
        raise TypeError(f"a request's name must be a str, not {name!r:.60}")
    return Request(name, payload, returns)
