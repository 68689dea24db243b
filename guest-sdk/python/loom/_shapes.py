"""What a type annotation means in JSON: its schema, and how to make the value from parsed JSON."""

import dataclasses
import sys
import typing
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Required, Union
from uuid import UUID

_PLAIN = {NoneType: "null", bool: "boolean", int: "integer", float: "number", str: "string"}
_FROM_TEXT: dict[Any, Callable[[str], object]] = {
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    Decimal: Decimal,
    UUID: UUID,
}


class Shape(NamedTuple):
    schema: dict[str, Any]
    load: Callable[[Any], Any]
    """Raises `ValueError` if the value does not fit."""


_records: dict[type, Shape] = {}


def shape(hint: Any) -> Shape:
    """Raises `TypeError` if `hint` has no JSON form."""
    hint = NoneType if hint is None else hint
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint in (Any, object):
        return Shape({}, lambda value: value)
    if origin in (Annotated, Required, NotRequired):
        schema, load = shape(args[0])
        keywords = {key: it for extra in args[1:] if isinstance(extra, dict) for key, it in extra.items()}
        return Shape(schema | keywords, load)
    if origin in (Union, UnionType):
        return _union([shape(arg) for arg in args])
    if origin is Literal:
        return _choice(args)
    if origin is tuple and args and args[-1] is not ...:
        return _tuple([shape(arg) for arg in args])
    if origin in (list, Sequence, tuple, set, frozenset):
        return _array(list if origin is Sequence else origin, shape(args[0] if args else Any))
    if origin in (dict, Mapping) and (not args or args[0] is str):
        return _mapping(shape(args[1] if args else Any))
    if hint in _PLAIN:
        return Shape({"type": _PLAIN[hint]}, lambda value: _plain(hint, value))
    if hint in _FROM_TEXT:
        return Shape({"type": "string"}, lambda value: _FROM_TEXT[hint](_plain(str, value)))
    if isinstance(hint, type) and issubclass(hint, Enum):
        return _choice(list(hint))
    if isinstance(hint, type) and (dataclasses.is_dataclass(hint) or typing.is_typeddict(hint)):
        return _records.get(hint) or _record(hint)
    if isinstance(hint, typing.NewType):
        return shape(hint.__supertype__)
    if type(hint).__name__ == "TypeAliasType":
        return shape(hint.__value__)
    raise TypeError(f"`{hint}` has no JSON form; use a dataclass, a TypedDict, a JSON type or `Any`")


def _plain(kind: type, value: Any) -> Any:
    if type(value) is kind:
        return value
    # JSON has one kind of number, and a schema lets 5.0 pass for an integer.
    if (kind, type(value)) == (int, float) and value.is_integer():
        # From 2^53 on, parsing may already have rounded it.
        if abs(value) >= 2**53:
            raise ValueError(f"{value!r} may have been rounded; write an int with no point or exponent")
        return int(value)
    if (kind, type(value)) == (float, int):
        if abs(value) > sys.float_info.max or float(value) != value:
            raise ValueError(f"a float cannot hold {value!r:.60} exactly")
        return float(value)
    raise ValueError(f"expected {kind.__name__}, not {value!r:.60}")


def _at(place: str | int, inner: Shape, value: Any) -> Any:
    try:
        return inner.load(value)
    except ValueError as error:
        raise ValueError(f"at `{place}`, {error}") from None


def _union(options: list[Shape]) -> Shape:
    def load(value: Any) -> Any:
        errors = []
        for option in options:
            try:
                return option.load(value)
            except ValueError as error:
                errors.append(str(error))
        raise ValueError(", or ".join(errors))

    return Shape({"anyOf": [option.schema for option in options]}, load)


def _choice(members: Sequence[object]) -> Shape:
    values = [it.value if isinstance(it, Enum) else it for it in members]

    def load(value: Any) -> object:
        if value not in values:
            raise ValueError(f"expected one of {values}, not {value!r:.60}")
        return members[values.index(value)]

    return Shape({"enum": values}, load)


def _tuple(items: list[Shape]) -> Shape:
    def load(value: Any) -> tuple[Any, ...]:
        if len(_plain(list, value)) != len(items):
            raise ValueError(f"expected {len(items)} items, not {len(value)}")
        return tuple(_at(i, item, value[i]) for i, item in enumerate(items))

    size = {"minItems": len(items), "maxItems": len(items)}
    return Shape({"type": "array", "prefixItems": [item.schema for item in items], **size}, load)


def _array(make: Callable[[Any], Any], item: Shape) -> Shape:
    return Shape(
        {"type": "array", "items": item.schema},
        lambda value: make(_at(i, item, it) for i, it in enumerate(_plain(list, value))),
    )


def _mapping(item: Shape) -> Shape:
    return Shape(
        {"type": "object", "additionalProperties": item.schema},
        lambda value: {key: _at(key, item, it) for key, it in _plain(dict, value).items()},
    )


def _record(kind: Any) -> Shape:
    hints = typing.get_type_hints(kind, include_extras=True)
    if typing.is_typeddict(kind):
        # `__required_keys__` misses a `NotRequired` that is written as a string.
        optional = {name for name, hint in hints.items() if typing.get_origin(hint) is NotRequired}
        required = [name for name in hints if name in kind.__required_keys__ - optional]
    else:
        given = [it for it in dataclasses.fields(kind) if it.init]
        hints = {it.name: hints[it.name] for it in given}
        required = [it.name for it in given if it.default is it.default_factory is dataclasses.MISSING]

    def load(value: Any) -> Any:
        present = _plain(dict, value)
        if missing := [name for name in required if name not in present]:
            raise ValueError(f"`{missing[0]}` is missing")
        return kind(**{name: _at(name, fields[name], it) for name, it in present.items() if name in fields})

    # Where a type holds itself, the schema stops at "an object". Loading goes all the way down.
    _records[kind] = Shape({"type": "object"}, load)
    try:
        fields = {name: shape(hint) for name, hint in hints.items()}
    finally:
        del _records[kind]
    properties = {name: field.schema for name, field in fields.items()}
    _records[kind] = Shape({"type": "object", "properties": properties, "required": required}, load)
    return _records[kind]
