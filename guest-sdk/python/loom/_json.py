"""Converts values to and from JSON text."""

import dataclasses
import json
import re
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from . import _host, _models
from ._hints import shape_of
from ._shapes import LoadReport

_CONVERTED_KEY = re.compile(r'[{,]"(?:-?[0-9][-+.e0-9]*|true|false|null)":')
"""Matches a key that `json` may have converted from a number, a bool or `None`."""


def _to_json_type(value: object) -> object:
    """Converts a value that `json` cannot encode into one that it can."""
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
            # Sort the items, because a set's order changes between builds and a replay compares bytes.
            return sorted(value, key=encode)
        case _ if _models.is_model(type(value)):
            return _models.dump(value)
        case _ if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"a `{type(value).__name__}` cannot be written as JSON; use a dataclass or a JSON type")


_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False, default=_to_json_type)


def _check_keys(value: object) -> None:
    """Rejects keys that are not strings. `json` would silently turn the key `1` into `"1"`."""
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise TypeError(f"a JSON key must be a string, not {key!r:.60}; convert it with `str`")
            _check_keys(item)
    elif isinstance(value, list | tuple):
        for item in value:
            _check_keys(item)
    elif not isinstance(value, str | int | float | None):
        _check_keys(_to_json_type(value))


def encode(value: object) -> str:
    text = _ENCODER.encode(value)
    # `_check_keys` is slower than encoding, so run it only if the text has a suspicious key.
    if _CONVERTED_KEY.search(text):
        _check_keys(value)
    return _host.wit_string(text)


def encode_optional(value: object) -> str | None:
    return None if value is None else encode(value)


def decode(text: str, hint: Any = Any) -> Any:
    """Parses `text` as the type `hint`. Raises `ValueError` if it does not match."""
    return load(json.loads(text), hint)


def load(value: object, hint: Any) -> Any:
    """Converts what `json.loads` returned into the type `hint`. Raises `ValueError` if it does not match."""
    try:
        return value if hint is Any else shape_of(hint).load(value, LoadReport())
    except ArithmeticError as error:
        raise ValueError(f"a number is malformed or out of range: {error}") from None
