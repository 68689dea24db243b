"""The flows and tools that a component exports, and the `@loom.flow` decorator."""

import functools
import inspect
import typing
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar, Generic, NoReturn, Protocol, TypeVar, Unpack, overload

from . import _host, _json
from ._hints import schema_of
from ._invocations import Child, ChildOptions, Step, StepOptions, child, step

In = TypeVar("In")
Out = TypeVar("Out")

registry: dict[str, dict[str, "Export"]] = {"flow": {}, "tool": {}}
"""Every decorated function, by role and then by id."""


class Export:
    """A decorated flow or tool. Calling it directly is an ordinary call, which the log does not record."""

    role: ClassVar[str]

    def __init__(self, function: Callable[..., Any], id: str | None, version: str | None) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.id = id or function.__name__
        self.version = version
        self.parameters = list(inspect.signature(function).parameters)
        if len(self.parameters) > 1:
            raise TypeError(
                f"the {self.role} `{self.id}` takes more than one argument; put them in one dataclass"
            )
        is_duplicate = registry[self.role].setdefault(self.id, self) is not self
        is_in_component = _host.types is not None
        if is_duplicate and is_in_component:
            raise ValueError(f"two {self.role}s are called `{self.id}`; rename one, or give it an `id=`")

    def __call__(self, *input: Any) -> Any:
        return self.function(*input)

    @functools.cached_property
    def _hints(self) -> dict[str, Any]:
        # The hints are resolved lazily, because an annotation may name a class that is defined later.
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
            "inputSchema": schema_of(self.input_type),
            "outputSchema": schema_of(self.output_type, is_output=True),
        }
        return {key: value for key, value in description.items() if value}


class Tool(Export, Generic[In, Out]):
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


class Flow(Export, Generic[In, Out]):
    """An `async def` decorated with `@loom.flow`, which takes an `In` and returns an `Out`.

    To run it as a child execution, call `child`. Calling the flow directly is an ordinary function call.
    """

    role = "flow"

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
def flow(*, id: str | None = None, version: str | None = None) -> _FlowDecorator: ...
def flow(function: Any = None, /, *, id: str | None = None, version: str | None = None) -> Any:
    """Decorates an `async def` to export it as a flow. The function takes one argument, or none.

    The flow's id is the function's name, unless you pass `id`. The docstring becomes its description.
    """
    if function is None:
        return lambda function: _flow(function, id, version)
    return _flow(function, id, version)


def _flow(function: Callable[..., Any], id: str | None, version: str | None) -> Flow[Any, Any]:
    if not inspect.iscoroutinefunction(function):
        raise TypeError(f"the flow `{function.__name__}` is not a coroutine; write it with `async def`")
    return Flow(function, id, version)


class ContinueAsNew(BaseException):
    """Carries the successor's input out of the flow. `except Exception` does not catch it."""


def continue_as_new(input: object = None) -> NoReturn:
    """Ends this execution and starts a successor with `input`, an empty log and the same inbox."""
    _host.require_role("flow", "loom.continue_as_new")
    raise ContinueAsNew(_json.encode(input))
