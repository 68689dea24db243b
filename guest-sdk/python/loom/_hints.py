"""Converts a type annotation into a `Shape`, which describes how the type is represented in JSON."""

import dataclasses
import typing
from collections.abc import Mapping, Sequence
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Required

from ._definitions import embed_documents
from ._keywords import Constrained
from ._models import Model, is_constraint, is_model
from ._records import Record
from ._shapes import (
    PRIMITIVE_TYPES,
    STRING_PARSERS,
    Array,
    Dict,
    Enumeration,
    ParsedString,
    Primitive,
    Shape,
    Tuple,
)
from ._unions import Union

_ANY = Shape()
_records: dict[type, Record] = {}
_models: dict[int, tuple[Any, Model]] = {}
"""The key is the hint's `id`, because an `Annotated` may not be hashable. The entry keeps the hint alive."""
_recent: dict[int, tuple[Any, Shape]] = {}
"""The results of `shape_of`, with keys like those of `_models`."""
_MAX_RECENT = 4096
"""A hint such as `list[int]` is a new object each time that its expression runs."""


def schema_of(hint: Any, is_output: bool = False) -> dict[str, Any]:
    """Returns the JSON Schema of the type `hint`, as a whole document.

    A pydantic model may write a different form than it reads, so an output has a schema of its own.
    """
    return embed_documents(shape_of(hint).schema, is_output)


def shape_of(hint: Any) -> Shape:
    """Returns the shape of the type `hint`. Raises `TypeError` if JSON cannot represent that type."""
    if (known := _recent.get(id(hint))) is None:
        if len(_recent) == _MAX_RECENT:
            _recent.clear()
        known = _recent[id(hint)] = hint, _build_shape(hint)
    return known[1]


def _build_shape(hint: Any) -> Shape:
    hint = NoneType if hint is None else hint
    origin = typing.get_origin(hint) or hint
    args = typing.get_args(hint)
    if hint in (Any, object):
        return _ANY
    if is_model(origin):
        return _model(hint)
    if origin is Annotated and any(map(is_constraint, args[1:])):
        return Constrained(_model(hint), [extra for extra in args[1:] if not is_constraint(extra)])
    if origin is Annotated:
        return Constrained(_build_shape(args[0]), args[1:])
    if origin in (Required, NotRequired):
        return _build_shape(args[0])
    if origin in (typing.Union, UnionType):
        return Union([_build_shape(arg) for arg in args])
    if origin is Literal:
        return Enumeration(f"Literal{list(args)}", args)
    if origin is tuple and args and args[-1] is not ...:
        return Tuple(tuple, [_build_shape(arg) for arg in args])
    if origin in (list, Sequence, tuple, set, frozenset):
        return Array(list if origin is Sequence else origin, _build_shape(args[0] if args else Any))
    if origin in (dict, Mapping) and (not args or args[0] is str):
        return Dict(_build_shape(args[1] if args else Any))
    if isinstance(hint, typing.NewType):
        return _build_shape(hint.__supertype__)
    if type(hint).__name__ == "TypeAliasType":
        return _build_shape(hint.__value__)
    if isinstance(hint, type) and (found := _shape_of_class(hint)):
        return found
    if isinstance(hint, Mapping):
        raise TypeError("expected a type, not a dict; give a JSON Schema as `Annotated[Any, schema]`")
    raise TypeError(f"JSON cannot represent `{hint}`; use a dataclass, a TypedDict, a JSON type or `Any`")


def _model(hint: Any) -> Model:
    if id(hint) not in _models:
        _models[id(hint)] = hint, Model(hint)
    return _models[id(hint)][1]


def _shape_of_class(kind: Any) -> Shape | None:
    if kind in PRIMITIVE_TYPES:
        return Primitive(kind)
    if kind in STRING_PARSERS:
        return ParsedString(kind)
    if dataclasses.is_dataclass(kind) or typing.is_typeddict(kind):
        return _records.get(kind) or _build_record(kind)
    if issubclass(kind, Enum):
        return Enumeration(kind.__name__, list(kind))
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        hints = typing.get_type_hints(kind, include_extras=True)
        return Tuple(kind, [_build_shape(hints.get(name, Any)) for name in kind._fields])
    return None


def _build_record(kind: type) -> Record:
    known = set(_records)
    record = Record(kind)
    # Cache the record before adding its fields, because a field may refer back to it.
    _records[kind] = record
    try:
        record.add_fields(_build_shape)
    except BaseException:
        # Remove every record that this call cached, because any of them may refer to the unfinished one.
        for unfinished in _records.keys() - known:
            del _records[unfinished]
        raise
    return record
