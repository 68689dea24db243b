"""Converts Python values to the forms that the HTTP API takes: JSON, durations, times and paths."""

import dataclasses
import json
import math
import re
import uuid
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, TypeAlias
from urllib.parse import quote

Duration: TypeAlias = float | timedelta | str
"""A number of seconds, a `timedelta`, or text such as `"90s"` or `"1h 30m"`."""

Time: TypeAlias = datetime | str
"""A `datetime` that has a time zone, or text such as `"2030-01-31T09:00:00Z"`."""

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION_PART = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(ms|s|m|h|d|w)\s*")


def seconds(duration: Duration) -> float:
    if isinstance(duration, timedelta):
        total = duration.total_seconds()
    elif isinstance(duration, str):
        if not duration or _DURATION_PART.sub("", duration):
            raise ValueError(f'{duration!r} is not a duration; write it like "500ms", "90s" or "1h 30m"')
        total = sum(float(count) * _UNIT_SECONDS[unit] for count, unit in _DURATION_PART.findall(duration))
    else:
        total = duration
    if not 0 <= total < math.inf:
        raise ValueError(f"a duration must be finite and not negative, but it is {duration!r}")
    return total


def millis(duration: Duration) -> int:
    return round(seconds(duration) * 1000)


def span(duration: Duration) -> str:
    """Returns a duration as the HTTP API takes it."""
    return f"{millis(duration)}ms"


def timestamp(moment: Time) -> str:
    if isinstance(moment, str):
        return moment
    if moment.utcoffset() is None:
        raise ValueError(f"the time {moment} has no time zone; give it one, such as `datetime.UTC`")
    return moment.astimezone(UTC).isoformat()


def new_id() -> str:
    return uuid.uuid4().hex


def segment(name: str) -> str:
    """Encodes an id or a name as one segment of a URL's path."""
    if not name:
        raise ValueError("an id, a key or a name cannot be empty")
    # Unless the dots are encoded, `..` means the parent path.
    return quote(name, safe="").replace(".", "%2E")


def names(label: str, values: Iterable[str]) -> list[str]:
    """Returns the argument `label` as a list. A type checker would let a bare string pass as one."""
    if isinstance(values, str):
        raise TypeError(f"`{label}` takes a list, as in [{values!r}]")
    return list(values)


def fields(**values: Any) -> dict[str, Any]:
    """Returns the fields of a request. It writes their names in camel case, and leaves out each `None`."""
    return {_camel_case(name): value for name, value in values.items() if value is not None}


def check_options(options: Mapping[str, object], allowed: Any) -> None:
    """Refuses a keyword argument that is not a key of the `TypedDict` class `allowed`."""
    for name in options.keys() - allowed.__annotations__.keys():
        raise TypeError(f"there is no option {name!r}; the options are {', '.join(allowed.__annotations__)}")


def _camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(word.title() for word in others)


def encode(value: object) -> bytes:
    """Returns `value` as JSON. An integer keeps all its digits."""
    text = json.dumps(value, default=_to_json, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
    return text.encode()


def snapshot(value: object) -> Any:
    """Returns `value` as it would arrive after passing through JSON."""
    return json.loads(encode(value))


def _to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | uuid.UUID):
        return str(value)
    raise TypeError(f"a value of the type `{type(value).__name__}` cannot be sent as JSON")
