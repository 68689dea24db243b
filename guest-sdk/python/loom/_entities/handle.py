"""`EntityHandle`, through which a flow calls one entity."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar, Unpack, overload

from .. import _host
from .._invocations import Step, StepOptions, step
from .definition import Entity, Method, entity_of, method_of

State = TypeVar("State")
In = TypeVar("In")
Out = TypeVar("Out")


class EntityHandle(Generic[State]):
    """Calls the handlers and the queries of one entity. Get it from `loom.entity(Class, key)`.

    `handle.add(5)` is short for `handle.call(Counter.add, 5)`. A type checker can check only the long form.
    Each call is a step of the built-in tool `loom.call`, which the flow's `tools` must list.
    """

    def __init__(self, target: type[State] | str, key: str) -> None:
        self._entity: Entity | None = entity_of(target)
        if self._entity:
            self._flow = self._entity.id
        elif isinstance(target, str):
            self._flow = target
        else:
            raise TypeError(
                f"{target!r:.60} is not an entity; decorate it with `@loom.entity`, or give a name"
            )
        if not isinstance(key, str):
            raise TypeError(f"an entity's key must be a str, not {key!r:.60}; convert it with `str`")
        self._key = key

    @overload
    def call(
        self, method: Callable[[State], Coroutine[Any, Any, Out]], /, **options: Unpack[StepOptions]
    ) -> Step[Out]: ...
    @overload
    def call(
        self,
        method: Callable[[State, In], Coroutine[Any, Any, Out]],
        payload: In,
        /,
        **options: Unpack[StepOptions],
    ) -> Step[Out]: ...
    @overload
    def call(self, method: Callable[[State], Out], /, **options: Unpack[StepOptions]) -> Step[Out]: ...
    @overload
    def call(
        self, method: Callable[[State, In], Out], payload: In, /, **options: Unpack[StepOptions]
    ) -> Step[Out]: ...
    @overload
    def call(
        self, method: str, payload: object = None, /, *, returns: type[Out], **options: Unpack[StepOptions]
    ) -> Step[Out]: ...
    @overload
    def call(
        self, method: str, payload: object = None, /, *, returns: object = Any, **options: Unpack[StepOptions]
    ) -> Step[Any]: ...
    def call(
        self, method: Any, payload: object = None, /, *, returns: object = Any, **options: Unpack[StepOptions]
    ) -> Step[Any]:
        """Calls a handler or a query. Await the result to get its output, or its failure.

        Args:
            method: A method of the entity's class, or the name of a handler or a query.
            returns: The type of the output. The default is the method's return annotation.
        """
        _host.require_role("flow", "loom.entity")
        known = self._find(method)
        if known and returns is Any:
            returns = known.output_type
        name = known.name if known else method
        input = {"entity": self._flow, "key": self._key, "name": name, "payload": payload}
        return step("loom.call", input, returns=returns, **options)

    def _find(self, method: object) -> Method | None:
        """Returns `None` if the handle and the method were both given by name."""
        if isinstance(method, str):
            name = method
        elif marked := method_of(method):
            name = marked.name
            if self._entity is None:
                return marked
        else:
            raise TypeError(f"{method!r:.60} is not a handler or a query; decorate it, or give a name")
        if self._entity is None:
            return None
        if name not in self._entity.methods:
            raise TypeError(_describe_missing(self._entity, name))
        return self._entity.methods[name]

    def __getattr__(self, attribute: str) -> Callable[..., Step[Any]]:
        # `copy`, `inspect` and the like probe for private names, and must not get a request.
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        if self._entity is None:
            return functools.partial(self.call, attribute)
        for name, known in self._entity.attributes.items():
            if known == attribute:
                return functools.partial(self.call, name)
        raise AttributeError(_describe_missing(self._entity, attribute))


def _describe_missing(entity: Entity, name: str) -> str:
    return f"`{entity.id}` has no handler or query `{name}`; it has {', '.join(entity.attributes.values())}"
