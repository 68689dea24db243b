"""From a type annotation to its JSON form."""

import dataclasses
import typing
from collections.abc import Mapping, Sequence
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Required

from ._keywords import Constrained
from ._records import Record
from ._shapes import PLAIN_TYPES, TEXT_TYPES, Array, Choice, Dict, Plain, Shape, Text, Tuple
from ._unions import Union

_ANY = Shape()
_records: dict[type, Record] = {}


def shape(hint: Any) -> Shape:
    """Raises `TypeError` if `hint` has no JSON form."""
    hint = NoneType if hint is None else hint
    origin = typing.get_origin(hint) or hint
    args = typing.get_args(hint)
    if hint in (Any, object):
        return _ANY
    if origin is Annotated:
        return Constrained(shape(args[0]), args[1:])
    if origin in (Required, NotRequired):
        return shape(args[0])
    if origin in (typing.Union, UnionType):
        return Union([shape(arg) for arg in args])
    if origin is Literal:
        return Choice(f"Literal{list(args)}", args)
    if origin is tuple and args and args[-1] is not ...:
        return Tuple(tuple, [shape(arg) for arg in args])
    if origin in (list, Sequence, tuple, set, frozenset):
        return Array(list if origin is Sequence else origin, shape(args[0] if args else Any))
    if origin in (dict, Mapping) and (not args or args[0] is str):
        return Dict(shape(args[1] if args else Any))
    if isinstance(hint, typing.NewType):
        return shape(hint.__supertype__)
    if type(hint).__name__ == "TypeAliasType":
        return shape(hint.__value__)
    if isinstance(hint, type) and (found := _of_class(hint)):
        return found
    if isinstance(hint, Mapping):
        raise TypeError("expected a type, not a dict; give a JSON Schema as `Annotated[Any, schema]`")
    raise TypeError(f"`{hint}` has no JSON form; use a dataclass, a TypedDict, a JSON type or `Any`")


def _of_class(kind: Any) -> Shape | None:
    if kind in PLAIN_TYPES:
        return Plain(kind)
    if kind in TEXT_TYPES:
        return Text(kind)
    if dataclasses.is_dataclass(kind) or typing.is_typeddict(kind):
        return _records.get(kind) or _record(kind)
    if issubclass(kind, Enum):
        return Choice(kind.__name__, list(kind))
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        hints = typing.get_type_hints(kind, include_extras=True)
        return Tuple(kind, [shape(hints.get(name, Any)) for name in kind._fields])
    return None


def _record(kind: type) -> Record:
    known = set(_records)
    record = _records[kind] = Record(kind)
    try:
        record.add_fields(shape)
    except BaseException:
        # The records that were made meanwhile may hold this unfinished one.
        for unfinished in _records.keys() - known:
            del _records[unfinished]
        raise
    return record
