"""`loom.handle` and `loom.until`, with which a flow answers requests and waits for what they change."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar, cast, overload

from . import _exports, _host, _json
from ._declarations import Request
from ._dispatcher import Dispatcher, Handler, is_in_handler
from ._functions import TypedFunction
from ._hints import schema_of, shape_of
from ._loop import FlowLoop

In = TypeVar("In")
Out = TypeVar("Out")
In_co = TypeVar("In_co", covariant=True)
Function = TypeVar("Function", bound=Callable[..., Any])


class _DeclaredHandlerDecorator(Protocol[In_co, Out]):
    @overload
    def __call__(self, function: Callable[[], Awaitable[Out]], /) -> Callable[[], Awaitable[Out]]: ...
    @overload
    def __call__(self, function: Callable[[], Out], /) -> Callable[[], Out]: ...
    @overload
    def __call__(self, function: Callable[[In_co], Awaitable[Out]], /) -> Callable[..., Awaitable[Out]]: ...
    @overload
    def __call__(self, function: Callable[[In_co], Out], /) -> Callable[..., Out]: ...


@overload
def handle(function: Function, /) -> Function: ...
@overload
def handle(name: str, /) -> Callable[[Function], Function]: ...
@overload
def handle(name: str, function: Function, /) -> Function: ...
@overload
def handle(request: Request[In, Out], /) -> _DeclaredHandlerDecorator[In, Out]: ...
@overload
def handle(
    request: Request[In, Out],
    function: Callable[[In], Out | Awaitable[Out]] | Callable[[], Out | Awaitable[Out]],
    /,
) -> Callable[..., Any]: ...
def handle(request: Any, function: Any = None, /) -> Any:
    """Makes a function answer this execution's requests of one name. Use it inside a flow.

    Write `@loom.handle`, `@loom.handle("name")` or `loom.handle("name", function)`. A `loom.request` can take
    the place of the name. The function is a `def` or an `async def`, and takes one argument or none. The host
    refuses a payload that does not match the argument's annotation.

    Each request runs in a task of its own, and an exception fails only that request.
    """
    _host.require_role("flow", "loom.handle")
    if isinstance(request, str | Request):
        if function is None:
            return lambda function: _register(request, function)
        return _register(request, function)
    if function is not None or not callable(request) or not hasattr(request, "__name__"):
        raise TypeError(
            f"`loom.handle` takes a name, a `loom.request` or a named function, not {request!r:.60}"
        )
    return _register(request.__name__, request)


def _register(request: str | Request[Any, Any], function: Function) -> Function:
    flow = _exports.running_flow()
    if flow.is_entity:
        raise RuntimeError("an entity cannot call `loom.handle`; add a method with `@loom.entity.handler`")
    name = _host.wit_string(request if isinstance(request, str) else request.name)
    if not callable(function):
        raise TypeError(f"the handler `{name}` must be a function, not {function!r:.60}")
    typed = TypedFunction(function, f"the handler `{name}`")
    # Reject a type that JSON cannot represent before a request has had its effects.
    shape_of(typed.output_type)

    declared = flow.requests.get(name)
    payload_type = typed.input_type
    if payload_type is Any and (known := request if isinstance(request, Request) else declared):
        payload_type = known.payload_type
    # The host already has the schema of a declared request, so the log need not hold a copy.
    is_declared = declared is not None and declared.payload_type == payload_type
    schema = None if is_declared else _json.encode_optional(schema_of(payload_type) or None)

    dispatcher = _dispatcher()
    _host.requests.register(name, schema)
    dispatcher.add_handler(name, Handler(typed, payload_type, contextvars.copy_context()))
    return function


async def until(condition: Callable[[], object]) -> None:
    """Waits until `condition()` is true. The condition still holds when the `await` returns.

    The SDK tests the condition whenever no task can run. It must only read the flow's variables. To limit the
    wait, use `loom.timeout`.
    """
    _host.require_role("flow", "loom.until")
    if not callable(condition):
        raise TypeError(f"`loom.until` takes a function, such as `lambda: is_done`, not {condition!r:.60}")
    holds = condition()
    if inspect.isawaitable(holds):
        if inspect.iscoroutine(holds):
            holds.close()
        raise TypeError("the condition of `loom.until` must return its answer, and not something to await")
    if not holds:
        await _dispatcher().wait_for(condition)


async def finish_requests() -> None:
    """Stops taking requests, and waits until every running handler has replied.

    Await this before you compute the flow's output or its successor's input, so that the value includes the
    changes of those handlers.
    """
    _host.require_role("flow", "loom.finish_requests")
    if _exports.running_flow().is_entity:
        raise RuntimeError("an entity cannot call `loom.finish_requests`, which is only for flows")
    if is_in_handler():
        raise RuntimeError("a handler cannot call `loom.finish_requests`, as it would wait for itself")
    await _dispatcher().finish_requests()


def _dispatcher() -> Dispatcher:
    loop = cast(FlowLoop, asyncio.get_running_loop())
    if loop.dispatcher is None:
        # An entity accepts its requests itself, between runs of the loop.
        may_accept = not _exports.running_flow().is_entity and loop.may_take_requests()
        loop.dispatcher = Dispatcher(loop, may_accept=may_accept)
    return loop.dispatcher
