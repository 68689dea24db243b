"""Entities, which are keyed state that handles one request at a time.

An entity is a class. Its fields are the state, and its decorated methods are the handlers and the queries. To
the host, it is a flow whose description has `entity`.

This module is `loom.entity`. `definition` reads the class, `running` serves its requests, and `handle` calls
it from other flows.
"""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from . import running
from .definition import Entity, mark
from .handle import EntityHandle

State = TypeVar("State")
Function = TypeVar("Function", bound=Callable[..., Any])


class _EntityApi:
    """Use `@loom.entity` to export a class as an entity, and `loom.entity(Class, key)` to call one."""

    @overload
    def __call__(self, kind: type[State], /) -> type[State]: ...
    @overload
    def __call__(
        self, /, *, id: str | None = None, version: str | None = None
    ) -> Callable[[type[State]], type[State]]: ...
    @overload
    def __call__(self, kind: type[State], key: str, /) -> EntityHandle[State]: ...
    @overload
    def __call__(self, name: str, key: str, /) -> EntityHandle[Any]: ...
    def __call__(
        self, kind: Any = None, /, *key: Any, id: str | None = None, version: str | None = None
    ) -> Any:
        """Decorates a class to export it as an entity or, with a key, returns a handle to one entity.

        The class is a dataclass or a pydantic model, and its defaults are the initial state. The entity's id
        is the class's name in snake case, unless you pass `id`. The docstring becomes its description.
        """
        if key:
            return EntityHandle(kind, *key)

        def define(kind: type[State]) -> type[State]:
            Entity(kind, id, version)
            return kind

        return define if kind is None else define(kind)

    @overload
    def handler(self, method: Function, /) -> Function: ...
    @overload
    def handler(self, /, *, name: str) -> Callable[[Function], Function]: ...
    def handler(self, method: Any = None, /, *, name: str | None = None) -> Any:
        """Decorates a method that may change the state. It takes one argument besides `self`, or none.

        An `async def` may await steps. If the method raises, the state stays as it was.
        """
        if method is None:
            return lambda method: mark(method, name, is_query=False)
        return mark(method, name, is_query=False)

    @overload
    def query(self, method: Function, /) -> Function: ...
    @overload
    def query(self, /, *, name: str) -> Callable[[Function], Function]: ...
    def query(self, method: Any = None, /, *, name: str | None = None) -> Any:
        """Decorates a plain `def` that reads the committed state. It does not wait for a running handler."""
        if method is None:
            return lambda method: mark(method, name, is_query=True)
        return mark(method, name, is_query=True)

    def key(self) -> str:
        """Returns the key of the entity whose handler or query is running."""
        return running.current_key()


entity = _EntityApi()
