"""A flow's calls that never wait."""

import dataclasses
import re
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any, TypeVar
from uuid import UUID

from . import _host, _json

T = TypeVar("T")

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def checked_event_type(name: str) -> str:
    """Raises where the host would trap, as a tool's `emit` has no way to fail."""
    text = _host.text(name)
    if not text or text.startswith("__loom") or _CONTROL.search(text):
        problem = "is empty, holds a control character or starts with `__loom`"
        raise ValueError(f"the event type {name!r:.60} {problem}")
    return text


def decide(id: str, choice: T, details: object = None) -> T:
    """Records `choice` and returns it. A replay returns the recorded one, whatever new code chooses."""
    _host.require("flow", "loom.decide")
    text = _json.encode(choice)
    recorded = _host.syscalls.decide(_host.text(id), text, _json.encode_optional(details))
    if recorded == text:
        return choice
    # Only a value whose type JSON forgets says what the old choice was. `None` or a `str` does not.
    forgotten = (Enum, date, Decimal, UUID, tuple, set, frozenset)
    is_typed = isinstance(choice, forgotten) or dataclasses.is_dataclass(choice)
    earlier: T = _json.decode(recorded, type(choice) if is_typed else Any)
    return earlier


def emit(event_type: str, payload: object = None) -> None:
    """Appends a domain event to the log. In a tool, use `loom.tool.emit`."""
    _host.require("flow", "loom.emit")
    try:
        _host.syscalls.try_emit(_host.text(event_type), _json.encode(payload))
    except _host.results.Err as refusal:
        raise ValueError(refusal.value.message) from None


def patched(id: str) -> bool:
    """Guards a code change: false while replaying history that was recorded without it."""
    _host.require("flow", "loom.patched")
    return bool(_host.syscalls.patched(_host.text(id)))


def execution_id() -> str:
    """This execution's id. A fork sees its parent's until the fork point."""
    _host.require("flow", "loom.execution_id")
    return str(_host.syscalls.execution_id())
