"""Dataclasses and `TypedDict`s, which are objects in JSON."""

import dataclasses
import re
import typing
from collections.abc import Callable
from typing import Any, NotRequired

from ._shapes import Reading, Shape, expect, load_at

_SEPARATORS = re.compile(r"(?<!^)_|[-. ]")
"""An underscore at the start makes another name: a document may have both `id` and `_id`."""


def _letters(name: str) -> str:
    """What the spellings of one name have in common, as `dry_run`, `dryRun` and `DRY-RUN` do."""
    return _SEPARATORS.sub("", name).lower()


class Record(Shape):
    """It is made in two stages, as a field's type may be the record's own."""

    def __init__(self, kind: Any) -> None:
        # Where a type holds itself, the schema stops at "an object". Loading goes all the way down.
        super().__init__(kind.__name__, {"type": "object"})
        self.fields: dict[str, Shape] = {}
        self._kind = kind
        self._is_class = dataclasses.is_dataclass(kind)
        self._required: list[str] = []
        self._computed: set[str] = set()
        """Fields with `init=False`. They are written, but the class makes them again."""
        self._spellings: dict[str, str] = {}

    def add_fields(self, shape: Callable[[Any], Shape]) -> None:
        hints = typing.get_type_hints(self._kind, include_extras=True)
        if self._is_class:
            given = [it for it in dataclasses.fields(self._kind) if it.init]
            hints = {it.name: hints[it.name] for it in given}
            self._required = [
                it.name for it in given if it.default is it.default_factory is dataclasses.MISSING
            ]
            self._computed = {it.name for it in dataclasses.fields(self._kind) if not it.init}
        else:
            # `__required_keys__` misses a `NotRequired` that is written as a string.
            optional = {name for name, hint in hints.items() if typing.get_origin(hint) is NotRequired}
            self._required = [name for name in hints if name in self._kind.__required_keys__ - optional]
        self.fields = {name: shape(hint) for name, hint in hints.items()}
        self._spellings = {_letters(name): name for name in self.fields}
        properties = {name: field.schema for name, field in self.fields.items()}
        self.schema = {"type": "object", "properties": properties, "required": self._required}

    def known_keys(self, value: dict[str, Any]) -> set[str]:
        """The keys of `value` that name a field, in any spelling."""
        return {key for key in value if key in self._computed or _letters(key) in self._spellings}

    def load(self, value: Any, reading: Reading) -> Any:
        for key in expect(dict, value):
            if key in self.fields or key in self._computed:
                continue
            if meant := self._spellings.get(_letters(key)):
                raise ValueError(
                    f"the key `{key}` is the field `{meant}` in another spelling; write `{meant}`"
                )
            reading.dropped.append(key)
        for name in self._required:
            if name not in value:
                raise ValueError(f"`{name}` is missing")
        loaded = {
            name: load_at(name, self.fields[name], item, reading)
            for name, item in value.items()
            if name in self.fields
        }
        if self._is_class:
            reading.classes.append(self._kind)
            reading.changes += len(self.fields) - len(loaded)
        return self._kind(**loaded)
