"""Reads the types of a flow, a tool or a handler from its function's annotations."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any, NoReturn

from ._hints import schema_of
from ._tracebacks import Frame


class TypedFunction:
    """A function that takes one JSON value, or none, and returns one."""

    def __init__(self, function: Callable[..., Any], what: str, *, is_method: bool = False) -> None:
        """`what` names the function in an error message, as in "the flow `order`"."""
        self.function = function
        self.parameters = list(inspect.signature(function).parameters)
        if is_method:
            if not self.parameters:
                raise TypeError(f"{what} has no `self`; add it as the first argument")
            del self.parameters[0]
        if len(self.parameters) > 1:
            raise TypeError(f"{what} takes more than one argument; put them in one dataclass")

    @functools.cached_property
    def _hints(self) -> dict[str, Any]:
        # The hints are resolved lazily, because an annotation may name a class that is defined later.
        annotated = self.function
        while isinstance(annotated, functools.partial):
            annotated = annotated.func
        return typing.get_type_hints(annotated, include_extras=True)

    @property
    def input_type(self) -> Any:
        return self._hints.get(self.parameters[0], Any) if self.parameters else Any

    @property
    def output_type(self) -> Any:
        hint = self._hints.get("return", Any)
        return Any if hint in (NoReturn, typing.Never) else hint

    def origin(self) -> Frame | None:
        """Returns the place where the function is defined, for an error whose traceback does not show it."""
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return None if code is None else Frame(code.co_filename, code.co_firstlineno, code.co_name)


def describe_types(input_type: Any, output_type: Any) -> dict[str, object]:
    """Returns the schemas in the form that `describe` uses. A type that allows any JSON has no schema."""
    schemas = {"inputSchema": schema_of(input_type), "outputSchema": schema_of(output_type, is_output=True)}
    return {key: schema for key, schema in schemas.items() if schema}
