"""The JSON forms of types: each has a schema, and makes its value from parsed JSON."""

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

PLAIN_TYPES = {NoneType: "null", bool: "boolean", int: "integer", float: "number", str: "string"}


@dataclass
class Reading:
    """What loading did to a value. A union compares its members by this."""

    dropped: list[str] = field(default_factory=list)
    """The keys for which the type has no field."""
    changes: int = 0
    """Counts defaults that were filled in, numbers that changed type, and the like."""
    classes: list[type] = field(default_factory=list)
    """The program's own classes of which an instance was made."""
    unions: dict[tuple[int, int], Any] = field(default_factory=dict)
    """What each union made of each value, so that a recursive union tries its members only once."""

    def add(self, inner: "Reading") -> None:
        self.dropped += inner.dropped
        self.changes += inner.changes
        self.classes += inner.classes


class Shape:
    """The form of `Any`, and the base of the others."""

    def __init__(self, name: str = "Any", schema: dict[str, Any] | None = None) -> None:
        self.name = name
        self.schema = schema or {}

    def load(self, value: Any, reading: Reading) -> Any:
        """Raises `ValueError` if `value` does not fit."""
        return value

    def could_be(self, value: Any) -> bool:
        """False if a glance at `value`, and at nothing inside it, shows that it does not fit."""
        match self.schema.get("type"):
            case "object":
                return type(value) is dict
            case "array":
                return type(value) is list
            case "string":
                return type(value) is str
        return True

    def bare(self) -> "Shape":
        """This shape without the keywords of `Annotated`."""
        return self


def expect(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise ValueError(f"expected {kind.__name__}, not {value!r:.60}")
    return value


def load_at(place: str | int, inner: Shape, value: Any, reading: Reading) -> Any:
    try:
        return inner.load(value, reading)
    except ValueError as error:
        raise ValueError(f"at `{place}`, {error}") from None


class Plain(Shape):
    """`None`, `bool`, `int`, `float` or `str`."""

    def __init__(self, kind: type) -> None:
        super().__init__(kind.__name__, {"type": PLAIN_TYPES[kind]})
        self._kind = kind

    def could_be(self, value: Any) -> bool:
        return type(value) in (int, float) if self._kind in (int, float) else type(value) is self._kind

    def load(self, value: Any, reading: Reading) -> Any:
        # JSON has one kind of number, and a schema lets 5.0 pass for an integer.
        if self._kind is int and type(value) is float and value.is_integer():
            # From 2^53 on, parsing may already have rounded it.
            if abs(value) >= 2**53:
                raise ValueError(f"{value!r} may have been rounded; write an int with no point or exponent")
            reading.changes += 1
            return int(value)
        if self._kind is float and type(value) is int:
            if abs(value) > sys.float_info.max or float(value) != value:
                raise ValueError(f"a float cannot hold {value!r:.60} exactly")
            reading.changes += 1
            return float(value)
        if type(value) is float and not isfinite(value):
            raise ValueError("the number is too large for a float")
        return expect(self._kind, value)


def _decimal(text: str) -> Decimal:
    try:
        number = Decimal(text)
    except InvalidOperation:
        raise ValueError(f"expected a decimal number, not {text!r:.60}") from None
    if not number.is_finite():
        raise ValueError(f"expected a finite number, not {text!r:.60}")
    return number


TEXT_TYPES: dict[type, Callable[[str], object]] = {
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    Decimal: _decimal,
    UUID: UUID,
}


class Text(Shape):
    """A type that is written as a string."""

    def __init__(self, kind: type) -> None:
        super().__init__(kind.__name__, {"type": "string"})
        self._kind = kind

    def load(self, value: Any, reading: Reading) -> Any:
        parsed = TEXT_TYPES[self._kind](expect(str, value))
        # A date alone passes for its midnight.
        if self._kind is datetime and len(value) <= len("2030-01-01"):
            reading.changes += 1
        return parsed


class Choice(Shape):
    """A `Literal` or an `Enum`."""

    def __init__(self, name: str, members: Sequence[object]) -> None:
        self._members = members
        self._values = [it.value if isinstance(it, Enum) else it for it in members]
        super().__init__(name, {"enum": self._values})

    def _index(self, value: Any) -> int | None:
        for index, known in enumerate(self._values):
            # To Python, `True` equals 1.
            if known == value and isinstance(known, bool) == isinstance(value, bool):
                return index
        return None

    def could_be(self, value: Any) -> bool:
        return self._index(value) is not None

    def load(self, value: Any, reading: Reading) -> Any:
        index = self._index(value)
        if index is None:
            raise ValueError(f"expected one of {self._values}, not {value!r:.60}")
        member = self._members[index]
        if isinstance(member, Enum):
            reading.classes.append(type(member))
        if type(value) is not type(self._values[index]):
            reading.changes += 1
        return member


class Tuple(Shape):
    """A tuple with a type for each place, or a `NamedTuple`."""

    def __init__(self, kind: type, items: list[Shape]) -> None:
        schemas = [item.schema for item in items]
        size = {"minItems": len(items), "maxItems": len(items)}
        super().__init__(kind.__name__, {"type": "array", "prefixItems": schemas, **size})
        self._kind = kind
        self._items = items

    def load(self, value: Any, reading: Reading) -> Any:
        if len(expect(list, value)) != len(self._items):
            raise ValueError(f"expected {len(self._items)} items, not {len(value)}")
        items = [load_at(index, item, value[index], reading) for index, item in enumerate(self._items)]
        if self._kind is tuple:
            return tuple(items)
        reading.classes.append(self._kind)
        return self._kind(*items)


class Array(Shape):
    """A list, a set or a tuple of any length."""

    def __init__(self, kind: type, item: Shape) -> None:
        super().__init__(f"{kind.__name__}[{item.name}]", {"type": "array", "items": item.schema})
        self._kind = kind
        self._item = item

    def load(self, value: Any, reading: Reading) -> Any:
        items = enumerate(expect(list, value))
        loaded = self._kind(load_at(index, self._item, item, reading) for index, item in items)
        # A set loses repeats.
        reading.changes += len(value) - len(loaded)
        return loaded


class Dict(Shape):
    """A `dict[str, T]`."""

    def __init__(self, item: Shape) -> None:
        super().__init__(f"dict[str, {item.name}]", {"type": "object", "additionalProperties": item.schema})
        self._item = item

    def load(self, value: Any, reading: Reading) -> Any:
        return {key: load_at(key, self._item, item, reading) for key, item in expect(dict, value).items()}
