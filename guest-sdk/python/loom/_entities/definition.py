"""Reads an entity's state, handlers and queries from its class."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from .._exports import FlowExport
from .._functions import TypedFunction, describe_types
from .._hints import schema_of
from .._state_classes import check_state_class, default_id, docstring_of, members_of, origin_of
from .._tracebacks import Frame

Function = TypeVar("Function", bound=Callable[..., Any])

_METHOD_ATTRIBUTE = "__loom_method__"
_ENTITY_ATTRIBUTE = "__loom_entity__"


class Method(TypedFunction):
    """A handler or a query."""

    def __init__(self, function: Callable[..., Any], name: str, is_query: bool) -> None:
        super().__init__(function, f"the {'query' if is_query else 'handler'} `{name}`", is_method=True)
        self.name = name
        self.is_query = is_query


def mark(function: Function, name: str | None, *, is_query: bool) -> Function:
    """Marks `function` as a handler or a query. It stays an ordinary method, which a unit test can call."""
    if not inspect.isfunction(function):
        raise TypeError(f"expected a method, not {function!r:.60}; to give it another name, write `name=…`")
    name = name or function.__name__
    if is_query and inspect.iscoroutinefunction(function):
        raise TypeError(
            f"the query `{name}` cannot await anything; write it with `def`, or make it a handler"
        )
    if method_of(function):
        raise TypeError(f"`{function.__name__}` is already a handler or a query; use only one decorator")
    setattr(function, _METHOD_ATTRIBUTE, Method(function, name, is_query))
    return function


def method_of(function: object) -> Method | None:
    method = getattr(function, _METHOD_ATTRIBUTE, None)
    return method if isinstance(method, Method) else None


def entity_of(kind: object) -> "Entity | None":
    return vars(kind).get(_ENTITY_ATTRIBUTE) if isinstance(kind, type) else None


class Entity(FlowExport):
    """A class decorated with `@loom.entity`."""

    is_entity = True

    def __init__(self, kind: type, id: str | None, version: str | None) -> None:
        if not isinstance(kind, type):
            raise TypeError(
                f"expected a class, not {kind!r:.60}; to call an entity, write `loom.entity(name, key)`"
            )
        check_state_class(kind, "entity", "request")
        self.kind = kind
        self.attributes = _find_methods(kind)
        """Maps the name of each request to the name of its method in the class."""
        self.methods = {name: _method_at(kind, attribute) for name, attribute in self.attributes.items()}
        super().__init__(id or default_id(kind), version)
        setattr(kind, _ENTITY_ATTRIBUTE, self)

    def origin(self) -> Frame | None:
        return origin_of(self.kind)

    def describe(self) -> dict[str, object]:
        handlers = {}
        queries = {}
        for name, method in self.methods.items():
            types = describe_types(method.input_type, method.output_type)
            if method.is_query:
                queries[name] = types
            else:
                handlers[name] = types
        entity = {"queries": queries, "stateSchema": schema_of(self.kind, is_output=True)}
        return self.describe_identity(docstring_of(self.kind)) | {"requests": handlers, "entity": entity}


def _find_methods(kind: type) -> dict[str, str]:
    """Finds the decorated methods, including inherited ones."""
    attributes: dict[str, str] = {}
    for attribute, member in members_of(kind).items():
        method = method_of(member)
        if method and attributes.setdefault(method.name, attribute) != attribute:
            raise TypeError(
                f"the entity `{kind.__name__}` has two methods called `{method.name}`; rename one"
            )
    if not attributes:
        raise TypeError(
            f"the entity `{kind.__name__}` has no handler; decorate a method with `@loom.entity.handler`"
        )
    return attributes


def _method_at(kind: type, attribute: str) -> Method:
    method: Method = getattr(getattr(kind, attribute), _METHOD_ATTRIBUTE)
    return method
