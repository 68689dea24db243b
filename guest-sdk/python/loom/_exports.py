"""The functions that a component offers."""

import functools
import inspect
import typing
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar, Generic, NoReturn, Protocol, TypeVar, Unpack, overload

from . import _host, _json
from ._hints import shape
from ._work import Child, ChildOptions, Step, StepOptions, child, step

In = TypeVar("In")
Out = TypeVar("Out")

registry: dict[str, dict[str, "Export"]] = {"flow": {}, "tool": {}}


class Export:
    """A decorated function. Calling it runs it in place, with no journaling of its own."""

    role: ClassVar[str]

    def __init__(self, function: Callable[..., Any], id: str | None, version: str | None) -> None:
        functools.update_wrapper(self, function)
        self.function, self.id, self.version = function, id or function.__name__, version
        self.parameters = list(inspect.signature(function).parameters)
        if len(self.parameters) > 1:
            raise TypeError(f"the {self.role} `{self.id}` takes several inputs; put them in one dataclass")
        if registry[self.role].setdefault(self.id, self) is not self and _host.types:
            raise ValueError(f"two {self.role}s are called `{self.id}`; rename one, or give it an `id=`")

    def __call__(self, *input: Any) -> Any:
        return self.function(*input)

    @functools.cached_property
    def _hints(self) -> dict[str, Any]:
        # Read late, as an annotation may name a class that is defined further down.
        return typing.get_type_hints(self.function, include_extras=True)

    @property
    def input_type(self) -> Any:
        return self._hints.get(self.parameters[0], Any) if self.parameters else Any

    @property
    def output_type(self) -> Any:
        hint = self._hints.get("return", Any)
        return Any if hint in (NoReturn, typing.Never) else hint

    def describe(self) -> dict[str, object]:
        description = {
            "id": self.id,
            "description": inspect.getdoc(self.function),
            "version": self.version,
            "inputSchema": shape(self.input_type).schema,
            "outputSchema": shape(self.output_type).schema,
        }
        return {key: value for key, value in description.items() if value}


class Tool(Export, Generic[In, Out]):
    """What `@loom.tool` makes of a function from `In` to `Out`."""

    role = "tool"

    def __call__(self, *input: In) -> Any:
        # Typed, or a tool with any input would pass for the function that `saga.step` takes as `undo`.
        return self.function(*input)

    def step(self, input: In, /, **options: Unpack[StepOptions]) -> Step[Out]:
        """The same as `loom.step(self, input)`."""
        return step(self, input, **options)


class Flow(Export, Generic[In, Out]):
    """What `@loom.flow` makes of an `async def` from `In` to `Out`."""

    role = "flow"

    def child(self, input: In, /, **options: Unpack[ChildOptions]) -> Child[Out]:
        """The same as `loom.child(self, input)`."""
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
def flow(*, id: str | None = None, version: str | None = None) -> _FlowDecorator: ...
def flow(function: Any = None, /, *, id: str | None = None, version: str | None = None) -> Any:
    """Exports an `async def` that takes one value, or none. Its name is its id, unless one is given."""
    if function is None:
        return lambda function: _flow(function, id, version)
    return _flow(function, id, version)


def _flow(function: Callable[..., Any], id: str | None, version: str | None) -> Flow[Any, Any]:
    if not inspect.iscoroutinefunction(function):
        raise TypeError(f"the flow `{function.__name__}` is not a coroutine; write it with `async def`")
    return Flow(function, id, version)


class Continue(BaseException):
    """Carries a successor's input out of the flow, past `except Exception`."""


def continue_as_new(input: object = None) -> NoReturn:
    """Ends this execution. Its successor starts with `input`, an empty log and the same inbox."""
    _host.require("flow", "loom.continue_as_new")
    raise Continue(_json.encode(input))
