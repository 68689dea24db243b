"""Values to and from JSON text."""

import dataclasses
import json
import re
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from . import _host
from ._hints import shape
from ._shapes import Reading

_CONVERTED_KEY = re.compile(r'[{,]"(?:-?[0-9][-+.e0-9]*|true|false|null)":')
"""What `json` makes of a key that is not a string."""


def _simplify(value: object) -> object:
    match value:
        case Enum():
            return value.value
        case date():
            return value.isoformat()
        case Decimal() if not value.is_finite():
            raise ValueError(f"{value!r} is not a finite number, so it cannot be written as JSON")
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


def _check_keys(value: object) -> None:
    """Refuses a key such as `1`, which would arrive as `"1"`."""
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise TypeError(f"a key in JSON is a string, not {key!r:.60}; convert it with `str`")
            _check_keys(item)
    elif isinstance(value, list | tuple):
        for item in value:
            _check_keys(item)
    elif not isinstance(value, str | int | float | None):
        _check_keys(_simplify(value))


def encode(value: object) -> str:
    text = _ENCODER.encode(value)
    # The search spares most values a walk that is slower than writing them.
    if _CONVERTED_KEY.search(text):
        _check_keys(value)
    return _host.text(text)


def encode_optional(value: object) -> str | None:
    return None if value is None else encode(value)


def decode(text: str, hint: Any = Any) -> Any:
    """Raises `ValueError` if `text` is not a `hint`."""
    try:
        return shape(hint).load(json.loads(text), Reading())
    except ArithmeticError as error:
        raise ValueError(f"a number is malformed or out of range: {error}") from None
