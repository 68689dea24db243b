"""Projections, which fold the events of each execution into a state that the host can query.

A projection is a class. Its fields are the state, and its decorated methods handle the events. The host lists
and runs it through the same exports as a flow.

The host decides how many events one call folds. So the state passes through its JSON after every event, and a
handler cannot tell where a call began.
"""

import functools
import inspect
import json
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, overload

from . import _host, _json
from ._exports import Export
from ._failure import load, parse
from ._functions import TypedFunction
from ._hints import shape_of
from ._state_classes import check_state_class, default_id, docstring_of, members_of, origin_of
from ._tracebacks import Frame

Payload = TypeVar("Payload")
State = TypeVar("State")
Function = TypeVar("Function", bound=Callable[..., Any])

_TYPES_ATTRIBUTE = "__loom_event_types__"
_PROJECTION_ATTRIBUTE = "__loom_projection__"


@dataclass
class Event(Generic[Payload]):
    """An event of an execution's log, as a projection's handler gets it."""

    type: str
    """The type that the flow emitted, or a kernel event's type such as `STEP_COMPLETED`."""
    payload: Payload
    """Each sensitive field holds the text `[masked]`."""
    sequence: int = 0
    """The event's position in its log."""
    timestamp: int = 0
    """When the event was recorded, in milliseconds since the Unix epoch."""
    execution_id: str = ""
    flow: str = ""
    id: str | None = None
    """The id of the step or the gate that a kernel event belongs to."""


class _Handler(TypedFunction):
    """A method decorated with `@loom.projection.on`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.what = f"the handler `{function.__name__}`"
        super().__init__(function, self.what, is_method=True)

    @functools.cached_property
    def payload_type(self) -> Any:
        hint = self.input_type
        if hint in (Any, Event):
            return Any
        if typing.get_origin(hint) is not Event:
            raise TypeError(f"{self.what} gets a whole event; annotate its argument as `loom.Event[Payload]`")
        return typing.get_args(hint)[0]

    def apply(self, state: object, event: Event[Any]) -> object:
        """Returns the next state. The event's payload must be parsed JSON, and is replaced."""
        if self.parameters:
            what = f"the payload of `{event.type}`"
            event.payload = load(event.payload, self.payload_type, "invalid_input", what)
            returned = self.function(state, event)
        else:
            returned = self.function(state)
        if returned is None:
            return state
        if not isinstance(returned, type(state)):
            raise TypeError(
                f"{self.what} returned a `{type(returned).__name__}`; "
                f"change `self` and return nothing, or return a new `{type(state).__name__}`"
            )
        return returned


class Projection(Export):
    """A class decorated with `@loom.projection`."""

    role = "flow"

    def __init__(self, kind: type, id: str | None, version: str | None) -> None:
        if not isinstance(kind, type):
            raise TypeError(f"expected a class, not {kind!r:.60}; to name a projection, write `id=…`")
        if not isinstance(version, str | None):
            raise TypeError(f'the version of `{kind.__name__}` must be a str, such as "2"')
        check_state_class(kind, "projection", "event")
        self.kind = kind
        self._handlers = _find_handlers(kind)
        super().__init__(id or default_id(kind), version)
        setattr(kind, _PROJECTION_ATTRIBUTE, self)

    @property
    def noun(self) -> str:
        return "projection"

    def origin(self) -> Frame | None:
        return origin_of(self.kind)

    def describe(self) -> dict[str, object]:
        # A type that JSON cannot represent then fails the build, and not the first event.
        for handler in self._handlers.values():
            shape_of(handler.payload_type)
        description = {"events": list(self._handlers), "initial": self.copy(self.kind(), "initial")}
        if self.version is not None:
            description["version"] = self.version
        return self.describe_identity(docstring_of(self.kind)) | {"projection": description}

    def run(self, input: str) -> list[object]:
        """Folds the events of each execution in `input`, and returns the new states in the same order."""
        _host.role = "projection"
        what = f"the stored state of `{self.id}`"
        states = []
        for execution in json.loads(input):
            state = load(execution["state"], self.kind, "invalid_state", what)
            states.append(self.fold(state, map(_read_event, execution["events"])))
        return states

    def fold(self, state: object, events: Iterable[Event[Any]]) -> object:
        for event in events:
            if handler := self._handlers.get(event.type):
                state = self.copy(handler.apply(state, event), "new")
        return state

    def copy(self, state: object, adjective: str) -> object:
        """Passes `state` through its JSON."""
        return parse(_json.encode(state), self.kind, "invalid_state", f"the {adjective} state of `{self.id}`")


def _read_event(fields: dict[str, Any]) -> Event[Any]:
    return Event(
        fields["type"],
        fields["payload"],
        fields["sequence"],
        fields["timestamp"],
        fields["executionId"],
        fields["flow"],
        fields.get("id"),
    )


def _find_handlers(kind: type) -> dict[str, _Handler]:
    """Finds the handler of each type of event, including inherited ones."""
    handlers: dict[str, _Handler] = {}
    for member in members_of(kind).values():
        if not inspect.isfunction(member):
            continue
        for event_type in getattr(member, _TYPES_ATTRIBUTE, ()):
            if event_type in handlers:
                raise TypeError(f"the projection `{kind.__name__}` has two handlers of `{event_type}`")
            handlers[event_type] = _Handler(member)
    if not handlers:
        raise TypeError(
            f"the projection `{kind.__name__}` has no handler; "
            'decorate a method with `@loom.projection.on("TYPE")`'
        )
    return handlers


class _ProjectionApi:
    """Use `@loom.projection` to export a class as a projection."""

    @overload
    def __call__(self, kind: type[State], /) -> type[State]: ...
    @overload
    def __call__(
        self, /, *, id: str | None = None, version: str | None = None
    ) -> Callable[[type[State]], type[State]]: ...
    def __call__(self, kind: Any = None, /, *, id: str | None = None, version: str | None = None) -> Any:
        """Decorates a class to export it as a projection.

        The class is a dataclass or a pydantic model, and its defaults are the initial state. The projection's
        id is the class's name in snake case, unless you pass `id`.

        Args:
            version: The host rebuilds the projection when this changes. Without it, any change to the module
                does that.
        """

        def define(kind: type[State]) -> type[State]:
            Projection(kind, id, version)
            return kind

        return define if kind is None else define(kind)

    def on(self, event_type: str, /, *more_types: str) -> Callable[[Function], Function]:
        """Decorates a plain `def` that handles the events of these types.

        The method takes a `loom.Event[Payload]` besides `self`, or nothing. It changes `self`, or returns a
        new instance.
        """
        event_types = (event_type, *more_types)
        if not all(isinstance(name, str) for name in event_types):
            raise TypeError('name the types of the events, as in `@loom.projection.on("PAID")`')

        def mark(method: Function) -> Function:
            if not inspect.isfunction(method):
                raise TypeError(f"expected a method, not {method!r:.60}")
            if inspect.iscoroutinefunction(method):
                raise TypeError(f"the handler `{method.__name__}` cannot await anything; write it with `def`")
            setattr(method, _TYPES_ATTRIBUTE, getattr(method, _TYPES_ATTRIBUTE, ()) + event_types)
            return method

        return mark

    def fold(self, state: State, events: Iterable[Event[Any]], /) -> State:
        """Folds `events` as the host would, for a unit test. Returns a new object."""
        defined = vars(type(state)).get(_PROJECTION_ATTRIBUTE)
        if defined is None:
            raise TypeError(f"expected an instance of a `@loom.projection` class, not {state!r:.60}")
        as_logged = (replace(event, payload=json.loads(_json.encode(event.payload))) for event in events)
        folded: State = defined.fold(defined.copy(state, "first"), as_logged)
        return folded


projection = _ProjectionApi()
