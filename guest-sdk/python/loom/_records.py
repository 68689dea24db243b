"""The shape of dataclasses and `TypedDict`s, which JSON represents as objects."""

import dataclasses
import re
import typing
from collections.abc import Callable
from typing import Any, NotRequired

from ._shapes import LoadReport, Shape, expect_type, load_at

_SEPARATORS = re.compile(r"(?<!^)_|[-. ]")
"""A leading underscore is not a separator, because a document may have both `id` and `_id`."""


def _normalize(name: str) -> str:
    """Lowercases `name` and removes its separators, so that `dry_run`, `dryRun` and `DRY-RUN` are equal."""
    return _SEPARATORS.sub("", name).lower()


def _has_default(field: dataclasses.Field[Any]) -> bool:
    return field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING


class Record(Shape):
    """A dataclass or a `TypedDict`.

    A field may have the record's own type, so a record is built in two stages: `__init__`, then `add_fields`.
    """

    def __init__(self, kind: Any) -> None:
        # A recursive field gets this placeholder schema, which accepts any object. `load` still checks
        # every level.
        super().__init__(kind.__name__, {"type": "object"})
        self.fields: dict[str, Shape] = {}
        self._kind = kind
        self._is_dataclass = dataclasses.is_dataclass(kind)
        self._required: list[str] = []
        self._computed: set[str] = set()
        """The fields with `init=False`. They are encoded, but `load` lets the class compute them again."""
        self._normalized_names: dict[str, str] = {}
        """Maps the normalized name of each field to its real name."""

    def add_fields(self, shape_of: Callable[[Any], Shape]) -> None:
        hints = typing.get_type_hints(self._kind, include_extras=True)
        if self._is_dataclass:
            init_fields = [field for field in dataclasses.fields(self._kind) if field.init]
            hints = {field.name: hints[field.name] for field in init_fields}
            self._required = [field.name for field in init_fields if not _has_default(field)]
            self._computed = {field.name for field in dataclasses.fields(self._kind) if not field.init}
        else:
            # `__required_keys__` wrongly includes a `NotRequired` key whose annotation is a string.
            optional = {name for name, hint in hints.items() if typing.get_origin(hint) is NotRequired}
            self._required = [name for name in hints if name in self._kind.__required_keys__ - optional]
        self.fields = {name: shape_of(hint) for name, hint in hints.items()}
        self._normalized_names = {_normalize(name): name for name in self.fields}
        properties = {name: field.schema for name, field in self.fields.items()}
        self.schema = {"type": "object", "properties": properties, "required": self._required}

    def known_keys(self, value: dict[str, Any]) -> set[str]:
        """Returns the keys of `value` that name a field, in any spelling."""
        return {key for key in value if key in self._computed or _normalize(key) in self._normalized_names}

    def load(self, value: Any, report: LoadReport) -> Any:
        for key in expect_type(dict, value):
            if key in self.fields or key in self._computed:
                continue
            if field := self._normalized_names.get(_normalize(key)):
                raise ValueError(
                    f"the key `{key}` is the field `{field}` in another spelling; write `{field}`"
                )
            report.dropped_keys.append(key)
        for name in self._required:
            if name not in value:
                raise ValueError(f"`{name}` is missing")
        loaded = {
            name: load_at(name, self.fields[name], item, report)
            for name, item in value.items()
            if name in self.fields
        }
        if self._is_dataclass:
            report.classes.append(self._kind)
            report.changes += len(self.fields) - len(loaded)
        return self._kind(**loaded)
