"""Supports pydantic's models and dataclasses. pydantic itself validates them and derives their schemas.

The SDK does not depend on pydantic. This module uses it only for a type that the program made with it.
"""

import dataclasses
import json
import math
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from ._definitions import EMBEDDED, without_root_reference
from ._shapes import Enumeration, LoadReport, Shape

_MASKED_SECRET = "**********"


def is_model(kind: object) -> bool:
    return isinstance(kind, type) and "__pydantic_validator__" in vars(kind)


def is_constraint(metadata: object) -> bool:
    """Returns true if `metadata` is an argument of `Annotated` that pydantic enforces, such as a `Field`."""
    package = type(metadata).__module__.partition(".")[0]
    return package in ("pydantic", "annotated_types") and "pydantic" in sys.modules


class Model(Shape):
    """A type that pydantic validates. Its JSON form uses the aliases of its fields."""

    def __init__(self, hint: Any) -> None:
        self._adapter = sys.modules["pydantic"].TypeAdapter(hint)
        self._documents: dict[bool, dict[str, Any]] = {}
        super().__init__(getattr(hint, "__name__", "the type"), {EMBEDDED: self._document})
        schema = self._document(is_output=False)
        self._outline = Shape(schema=schema)
        self.fields = {key: _tag_shape(field) for key, field in schema.get("properties", {}).items()}
        """Only the fields with fixed values have a real shape. A union tells its members apart by them."""
        self._keys = {*self.fields, *getattr(hint, "__pydantic_fields__", ())}
        computed = getattr(hint, "__pydantic_computed_fields__", {})
        self._computed_keys = {field.alias or name for name, field in computed.items()}
        self._drops_keys = "properties" in schema and not schema.get("additionalProperties")
        self._write_only_keys = _write_only_keys(self._adapter.core_schema)

    def _document(self, is_output: bool) -> dict[str, Any]:
        if is_output not in self._documents:
            schema = self._adapter.json_schema(
                by_alias=True, mode="serialization" if is_output else "validation"
            )
            self._documents[is_output] = without_root_reference(schema)
        return self._documents[is_output]

    def might_match(self, value: Any) -> bool:
        return self._outline.might_match(value)

    def known_keys(self, value: dict[str, Any]) -> set[str]:
        return value.keys() & self._keys

    def load(self, value: Any, report: LoadReport) -> Any:
        if self._write_only_keys:
            self._reject_write_only_keys(value)
        try:
            # A strict model accepts a date as a string only in JSON mode. `by_name` lets a field that has
            # only a `validation_alias` read what `dump` wrote.
            loaded = self._adapter.validate_json(json.dumps(value), by_alias=True, by_name=True)
        except sys.modules["pydantic"].ValidationError as error:
            raise ValueError("; ".join(map(_describe, error.errors()))) from None
        if is_model(type(loaded)):
            report.classes.append(type(loaded))
        if self._drops_keys and isinstance(value, dict):
            report.dropped_keys += [
                key for key in value if key not in self._keys and key not in self._computed_keys
            ]
            report.changes += max(0, len(self.fields) - len(self.known_keys(value)))
        return loaded

    def _reject_write_only_keys(self, value: Any) -> None:
        """pydantic would ignore such a key, and silently leave its field at the default."""
        for item in _objects_in(value):
            if keys := item.keys() & self._write_only_keys:
                raise ValueError(
                    f"pydantic cannot read the key `{min(keys)}`, because it is only a "
                    "`serialization_alias`; declare it with `alias`"
                )


def _tag_shape(schema: dict[str, Any]) -> Shape:
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    return Enumeration("Literal", values) if values else Shape()


def _describe(error: dict[str, Any]) -> str:
    return "".join([*(f"at `{key}`, " for key in error["loc"]), error["msg"]])


def _objects_in(value: Any) -> Iterator[dict[str, Any]]:
    waiting = [value]
    seen = set()
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict) and id(item) not in seen:
            seen.add(id(item))
            yield item
            waiting += item.values()
        elif isinstance(item, list | tuple):
            waiting += item


def _write_only_keys(core_schema: Any) -> set[str]:
    """Returns the keys that some field writes, but that no field reads."""
    written = set()
    read = set()
    for schema in _objects_in(core_schema):
        if schema.get("type") in ("model-fields", "typed-dict"):
            fields = schema["fields"]
        elif schema.get("type") == "dataclass-args":
            fields = {field["name"]: field for field in schema["fields"]}
        else:
            continue
        for name, field in fields.items():
            written.add(field.get("serialization_alias") or name)
            # A validation alias is a key, a path, or a list of paths.
            alias = field.get("validation_alias") or name
            choices = alias if isinstance(alias, list) else [alias]
            read |= {name, *(choice[0] if isinstance(choice, list) else choice for choice in choices)}
    return written - read


def dump(model: Any) -> Any:
    """Converts a model into JSON types."""
    dumped = model.__pydantic_serializer__.to_python(model, mode="json", by_alias=True)
    _make_replayable(model, dumped)
    return dumped


def _make_replayable(value: Any, dumped: Any) -> None:
    """Sorts the sets in `dumped`, as the SDK's own encoder does. Raises if pydantic has lost a value."""
    if getattr(type(value), "__pydantic_root_model__", False):
        _make_replayable(value.root, dumped)
    elif isinstance(dumped, dict):
        for item, dumped_item in _members(value, dumped):
            _make_replayable(item, dumped_item)
    elif isinstance(dumped, list) and isinstance(value, list | tuple | deque | set | frozenset):
        for item, dumped_item in zip(value, dumped, strict=False):
            _make_replayable(item, dumped_item)
        if isinstance(value, set | frozenset):
            dumped.sort(key=json.dumps)
    elif dumped is None and isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value!r} is not a finite number, so it cannot be written as JSON")
    elif dumped == _MASKED_SECRET and hasattr(value, "get_secret_value"):
        raise TypeError(
            f"a `{type(value).__name__}` would be written as asterisks; "
            "give a tool its secrets in `loom.toml`, or use `str` for a value that the log may hold"
        )


def _members(value: Any, dumped: dict[str, Any]) -> list[tuple[Any, Any]]:
    """Pairs each field or item of `value` with its dumped form."""
    if isinstance(value, Mapping):
        return list(zip(value.values(), dumped.values(), strict=False))
    if fields := getattr(type(value), "__pydantic_fields__", None):
        keys = {name: field.serialization_alias or name for name, field in fields.items()}
    elif dataclasses.is_dataclass(value):
        keys = {field.name: field.name for field in dataclasses.fields(value)}
    else:
        keys = {}
    computed = getattr(type(value), "__pydantic_computed_fields__", {})
    keys |= {name: field.alias or name for name, field in computed.items()}
    keys |= {name: name for name in getattr(value, "__pydantic_extra__", None) or ()}
    return [(getattr(value, name, None), dumped[key]) for name, key in keys.items() if key in dumped]
