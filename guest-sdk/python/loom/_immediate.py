"""The flow calls that return without waiting."""

import dataclasses
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any, TypeVar
from uuid import UUID

from . import _host, _json

T = TypeVar("T")


def decide(id: str, choice: T, details: object = None) -> T:
    """Records `choice` in the log and returns it. `details` is also recorded, for people who read the log.

    A replay returns the recorded choice, even if newer code passes a different one.
    """
    _host.require_role("flow", "loom.decide")
    text = _json.encode(choice)
    recorded = _host.syscalls.decide(_host.wit_string(id), text, _json.encode_optional(details))
    if recorded == text:
        return choice
    # If the new choice has a type that JSON does not preserve, assume that the recorded choice had it too.
    # A plain JSON value, such as `None` or a `str`, says nothing about the type of the recorded choice.
    non_json_types = (Enum, date, Decimal, UUID, tuple, set, frozenset)
    is_typed = isinstance(choice, non_json_types) or dataclasses.is_dataclass(choice)
    earlier: T = _json.decode(recorded, type(choice) if is_typed else Any)
    return earlier


def emit(event_type: str, payload: object = None) -> None:
    """Appends a domain event to the log. In a tool, use `loom.tool.emit`."""
    _host.require_role("flow", "loom.emit")
    try:
        _host.syscalls.try_emit(_host.wit_string(event_type), _json.encode(payload))
    except _host.results.Err as error:
        raise ValueError(error.value.message) from None


def set_attributes(attributes: Mapping[str, str | float | bool | None]) -> None:
    """Sets attributes, by which `loom ls --attribute` finds this execution. `None` removes an attribute."""
    _host.require_role("flow", "loom.set_attributes")
    if not isinstance(attributes, Mapping):
        raise TypeError(f"`loom.set_attributes` takes a dict, not {attributes!r:.60}")
    emit("loom.attributes", attributes)


def patched(id: str) -> bool:
    """Guards a code change, so that executions that started before the change still replay.

    Returns false while the flow replays history that was recorded without this call, and true otherwise.
    """
    _host.require_role("flow", "loom.patched")
    return bool(_host.syscalls.patched(_host.wit_string(id)))


def execution_id() -> str:
    """Returns the id of this execution.

    A fork gets the id of the execution that it was forked from until it passes the fork point.
    """
    _host.require_role("flow", "loom.execution_id")
    return str(_host.syscalls.execution_id())
