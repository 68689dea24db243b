"""The flows and tools that a component exports, and the `@loom.flow` decorator."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Generic, NoReturn, Protocol, TypeVar, Unpack, overload

from . import _host, _json
from ._declarations import Request
from ._functions import TypedFunction, describe_types
from ._hints import schema_of
from ._invocations import Child, ChildOptions, Step, StepOptions, child, step
from ._tracebacks import Frame

In = TypeVar("In")
Out = TypeVar("Out")

registry: dict[str, dict[str, "Export"]] = {"flow": {}, "tool": {}}
"""Every decorated function and class, by role and then by id."""

running: "Export | None" = None
"""The export that the host has called in this instance."""


class Export:
    """Something that the component offers to the host. Creating it adds it to the registry."""

    role: ClassVar[str]

    def __init__(self, id: str, version: str | None) -> None:
        self.id = id
        self.version = version
        first = registry[self.role].setdefault(self.id, self)
        if first is not self and _host.IS_IN_COMPONENT:
            both = f"two {self.noun}s" if first.noun == self.noun else f"a {first.noun} and a {self.noun}"
            raise ValueError(f"{both} are called `{self.id}`; rename one, or give it an `id=`")

    @property
    def noun(self) -> str:
        """What an error message calls this export."""
        return self.role

    def origin(self) -> Frame | None:
        """Returns the place where the export is defined, for an error whose traceback does not show it."""
        raise NotImplementedError

    def describe(self) -> dict[str, object]:
        raise NotImplementedError

    def describe_identity(self, description: str | None) -> dict[str, object]:
        identity = {"id": self.id, "description": description, "version": self.version}
        return {key: value for key, value in identity.items() if value}


class FlowExport(Export):
    """An export that the host runs as a flow: a `Flow` or an entity."""

    role = "flow"
    is_entity: ClassVar[bool] = False
    requests: Mapping[str, Request[Any, Any]] = MappingProxyType({})
    """The declared requests, by name."""
    topics: Mapping[str, object] = MappingProxyType({})
    """The type of each declared topic."""


def running_flow() -> FlowExport:
    assert isinstance(running, FlowExport)
    return running


class FunctionExport(TypedFunction, Export):
    """A decorated flow or tool. Calling it directly is an ordinary call, which the log does not record."""

    def __init__(self, function: Callable[..., Any], id: str | None, version: str | None) -> None:
        functools.update_wrapper(self, function)
        id = id or function.__name__
        TypedFunction.__init__(self, function, f"the {self.role} `{id}`")
        Export.__init__(self, id, version)

    def __call__(self, *input: Any) -> Any:
        return self.function(*input)

    def describe(self) -> dict[str, object]:
        identity = self.describe_identity(inspect.getdoc(self.function))
        return identity | describe_types(self.input_type, self.output_type)


class Tool(FunctionExport, Generic[In, Out]):
    """A function decorated with `@loom.tool`, which takes an `In` and returns an `Out`.

    To run it as a step, call `step`. Calling the tool directly is an ordinary function call.
    """

    role = "tool"

    def __call__(self, *input: In) -> Any:
        # This override exists to type `input`. Without it, a type checker would accept a tool with any
        # input type as the `undo` function of `saga.step`.
        return self.function(*input)

    def step(self, input: In, /, **options: Unpack[StepOptions]) -> Step[Out]:
        """Calls this tool as a step. It is the same as `loom.step(self, input)`."""
        return step(self, input, **options)


class Flow(FunctionExport, FlowExport, Generic[In, Out]):
    """An `async def` decorated with `@loom.flow`, which takes an `In` and returns an `Out`.

    To run it as a child execution, call `child`. Calling the flow directly is an ordinary function call.
    """

    def declare(self, requests: Iterable[Request[Any, Any]], topics: Mapping[str, object]) -> None:
        declared: dict[str, Request[Any, Any]] = {}
        for request in requests:
            if not isinstance(request, Request):
                raise TypeError(f"`requests` must be a list of `loom.request(…)`, but it has {request!r:.60}")
            if declared.setdefault(request.name, request) != request:
                raise ValueError(f"the flow `{self.id}` declares two requests called `{request.name}`")
        if not isinstance(topics, Mapping):
            raise TypeError(f"`topics` must map each topic's name to its type, but it is {topics!r:.60}")
        self.requests = declared
        self.topics = dict(topics)

    def describe(self) -> dict[str, object]:
        description = super().describe()
        if self.requests:
            description["requests"] = {
                name: describe_types(request.payload_type, request.output_type)
                for name, request in self.requests.items()
            }
        if self.topics:
            description["topics"] = {name: schema_of(hint) for name, hint in self.topics.items()}
        return description

    def child(self, input: In, /, **options: Unpack[ChildOptions]) -> Child[Out]:
        """Runs this flow as a child execution. It is the same as `loom.child(self, input)`."""
        return child(self, input, **options)


class _FlowDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[[], Awaitable[Out]], /) -> Flow[None, Out]: ...
    @overload
    def __call__(self, function: Callable[[In], Awaitable[Out]], /) -> Flow[In, Out]: ...


@overload
def flow(function: Callable[[], Awaitable[Out]], /) -> Flow[None, Out]: ...
@overload
def flow(function: Callable[[In], Awaitable[Out]], /) -> Flow[In, Out]: ...
@overload
def flow(
    *,
    id: str | None = None,
    version: str | None = None,
    requests: Iterable[Request[Any, Any]] = (),
    topics: Mapping[str, object] | None = None,
) -> _FlowDecorator: ...
def flow(
    function: Any = None,
    /,
    *,
    id: str | None = None,
    version: str | None = None,
    requests: Iterable[Request[Any, Any]] = (),
    topics: Mapping[str, object] | None = None,
) -> Any:
    """Decorates an `async def` to export it as a flow. The function takes one argument, or none.

    The flow's id is the function's name, unless you pass `id`. The docstring becomes its description.

    Args:
        requests: The requests that the flow handles. Generated clients get their types from this list.
        topics: The type of each topic's messages. The host refuses a message that does not match.
    """

    def define(function: Callable[..., Any]) -> Flow[Any, Any]:
        if not inspect.iscoroutinefunction(function):
            raise TypeError(f"the flow `{function.__name__}` is not a coroutine; write it with `async def`")
        defined: Flow[Any, Any] = Flow(function, id, version)
        defined.declare(requests, topics or {})
        return defined

    return define if function is None else define(function)


class ContinueAsNew(BaseException):
    """Carries the successor's input out of the flow. `except Exception` does not catch it."""


def continue_as_new(input: object = None) -> NoReturn:
    """Ends this execution and starts a successor with `input`, an empty log and the same inbox."""
    _host.require_role("flow", "loom.continue_as_new")
    raise ContinueAsNew(_json.encode(input))
