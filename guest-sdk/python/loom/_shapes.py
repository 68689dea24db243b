"""Shapes, which describe how Python types are represented in JSON.

A shape has a JSON Schema, and a `load` method that converts parsed JSON into a value of its type.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from enum import Enum
from math import isfinite
from types import NoneType
from typing import Any
from uuid import UUID

PRIMITIVE_TYPES = {NoneType: "null", bool: "boolean", int: "integer", float: "number", str: "string"}


@dataclass
class LoadReport:
    """Records how `load` altered a value. A union compares these reports to choose among its members."""

    dropped_keys: list[str] = field(default_factory=list)
    """The keys for which the type has no field."""
    changes: int = 0
    """The number of small changes, such as a default that was filled in or a number that changed type."""
    classes: list[type] = field(default_factory=list)
    """The user-defined classes that were instantiated."""
    union_cache: dict[tuple[int, int], Any] = field(default_factory=dict)
    """The match or error message for each union and value, so that a recursive union tries each only once."""

    def add(self, inner: "LoadReport") -> None:
        self.dropped_keys += inner.dropped_keys
        self.changes += inner.changes
        self.classes += inner.classes


class Shape:
    """The base class of all shapes. On its own it is the shape of `Any`, and accepts every value."""

    def __init__(self, name: str = "Any", schema: dict[str, Any] | None = None) -> None:
        self.name = name
        self.schema = schema or {}

    def load(self, value: Any, report: LoadReport) -> Any:
        """Converts parsed JSON into this shape's type. Raises `ValueError` if `value` does not match."""
        return value

    def might_match(self, value: Any) -> bool:
        """Checks only the top level of `value`. If this returns false, `load` would certainly fail."""
        match self.schema.get("type"):
            case "object":
                return type(value) is dict
            case "array":
                return type(value) is list
            case "string":
                return type(value) is str
        return True

    def unconstrained(self) -> "Shape":
        """Returns this shape without the keywords that `Annotated` added."""
        return self


def expect_type(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise ValueError(f"expected {kind.__name__}, not {value!r:.60}")
    return value


def load_at(key: str | int, inner: Shape, value: Any, report: LoadReport) -> Any:
    """Loads a field or an item, and adds its key or index to any error message."""
    try:
        return inner.load(value, report)
    except ValueError as error:
        raise ValueError(f"at `{key}`, {error}") from None


class Primitive(Shape):
    """`None`, `bool`, `int`, `float` or `str`."""

    def __init__(self, kind: type) -> None:
        super().__init__(kind.__name__, {"type": PRIMITIVE_TYPES[kind]})
        self._kind = kind

    def might_match(self, value: Any) -> bool:
        if self._kind in (int, float):
            return type(value) in (int, float)
        return type(value) is self._kind

    def load(self, value: Any, report: LoadReport) -> Any:
        # JSON has only one number type, and JSON Schema accepts 5.0 as an integer.
        if self._kind is int and type(value) is float and value.is_integer():
            # Parsing may already have rounded a float of 2^53 or more.
            if abs(value) >= 2**53:
                raise ValueError(f"{value!r} may have been rounded; write an int with no point or exponent")
            report.changes += 1
            return int(value)
        if self._kind is float and type(value) is int:
            if abs(value) > sys.float_info.max or float(value) != value:
                raise ValueError(f"a float cannot hold {value!r:.60} exactly")
            report.changes += 1
            return float(value)
        if type(value) is float and not isfinite(value):
            raise ValueError("the number is too large for a float")
        return expect_type(self._kind, value)


def _decimal(text: str) -> Decimal:
    try:
        number = Decimal(text)
    except InvalidOperation:
        raise ValueError(f"expected a decimal number, not {text!r:.60}") from None
    if not number.is_finite():
        raise ValueError(f"expected a finite number, not {text!r:.60}")
    return number


STRING_PARSERS: dict[type, Callable[[str], object]] = {
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    Decimal: _decimal,
    UUID: UUID,
}


class ParsedString(Shape):
    """A type that JSON represents as a string, such as `datetime` or `UUID`."""

    def __init__(self, kind: type) -> None:
        super().__init__(kind.__name__, {"type": "string"})
        self._kind = kind

    def load(self, value: Any, report: LoadReport) -> Any:
        parsed = STRING_PARSERS[self._kind](expect_type(str, value))
        # `datetime` reads a date with no time as midnight. Count that as a change, so a union prefers `date`.
        if self._kind is datetime and len(value) <= len("2030-01-01"):
            report.changes += 1
        return parsed


class Enumeration(Shape):
    """A `Literal` or an `Enum`."""

    def __init__(self, name: str, members: Sequence[object]) -> None:
        self._members = members
        self._values = [member.value if isinstance(member, Enum) else member for member in members]
        super().__init__(name, {"enum": self._values})

    def _index(self, value: Any) -> int | None:
        for index, known in enumerate(self._values):
            # In Python `True == 1`, but in JSON they are different values.
            if known == value and isinstance(known, bool) == isinstance(value, bool):
                return index
        return None

    def might_match(self, value: Any) -> bool:
        return self._index(value) is not None

    def load(self, value: Any, report: LoadReport) -> Any:
        index = self._index(value)
        if index is None:
            raise ValueError(f"expected one of {self._values}, not {value!r:.60}")
        member = self._members[index]
        if isinstance(member, Enum):
            report.classes.append(type(member))
        if type(value) is not type(self._values[index]):
            report.changes += 1
        return member


class Tuple(Shape):
    """A fixed-length tuple or a `NamedTuple`."""

    def __init__(self, kind: type, items: list[Shape]) -> None:
        schemas = [item.schema for item in items]
        size = {"minItems": len(items), "maxItems": len(items)}
        super().__init__(kind.__name__, {"type": "array", "prefixItems": schemas, **size})
        self._kind = kind
        self._items = items

    def load(self, value: Any, report: LoadReport) -> Any:
        if len(expect_type(list, value)) != len(self._items):
            raise ValueError(f"expected {len(self._items)} items, not {len(value)}")
        items = [load_at(index, item, value[index], report) for index, item in enumerate(self._items)]
        if self._kind is tuple:
            return tuple(items)
        report.classes.append(self._kind)
        return self._kind(*items)


class Array(Shape):
    """A list, a set or a tuple of any length."""

    def __init__(self, kind: type, item: Shape) -> None:
        super().__init__(f"{kind.__name__}[{item.name}]", {"type": "array", "items": item.schema})
        self._kind = kind
        self._item = item

    def load(self, value: Any, report: LoadReport) -> Any:
        items = enumerate(expect_type(list, value))
        loaded = self._kind(load_at(index, self._item, item, report) for index, item in items)
        # A set drops duplicate items, and each counts as a change.
        report.changes += len(value) - len(loaded)
        return loaded


class Dict(Shape):
    """A `dict[str, T]`."""

    def __init__(self, item: Shape) -> None:
        super().__init__(f"dict[str, {item.name}]", {"type": "object", "additionalProperties": item.schema})
        self._item = item

    def load(self, value: Any, report: LoadReport) -> Any:
        return {key: load_at(key, self._item, item, report) for key, item in expect_type(dict, value).items()}
