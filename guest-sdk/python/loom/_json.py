"""Values to and from JSON text."""

import dataclasses
import json
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from . import _host
from ._shapes import shape


def _simplify(value: object) -> object:
    match value:
        case Enum():
            return value.value
        case date():
            return value.isoformat()
        case Decimal() | UUID():
            return str(value)
        case Mapping():
            return dict(value)
        case set() | frozenset():
            # A set's own order changes from build to build, and a replay compares bytes.
            return sorted(value, key=encode)
        case _ if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"a `{type(value).__name__}` cannot be written as JSON; use a dataclass or a JSON type")


_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False, default=_simplify)


def encode(value: object) -> str:
    return _host.text(_ENCODER.encode(value))


def encode_optional(value: object) -> str | None:
    return None if value is None else encode(value)


def decode(text: str, hint: Any = Any) -> Any:
    """Raises `ValueError` if `text` is not a `hint`."""
    try:
        return shape(hint).load(json.loads(text))
    except ArithmeticError as error:
        raise ValueError(f"a number is malformed or out of range: {error}") from None
