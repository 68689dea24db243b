"""Surfaces, which are JSON documents that a flow publishes.

Each call emits a patch, which the host validates and applies.
"""

import math
from dataclasses import dataclass

from . import _host, _json
from ._immediate import emit


@dataclass(frozen=True)
class Surface:
    """A JSON document that a flow publishes for clients to read.

    A path is a list of keys joined by dots, and the path "" is the whole document.
    """

    name: str

    def set(self, path: str, value: object) -> None:
        """Replaces the value at `path`."""
        self._patch("set", path, value=value)

    def merge(self, path: str, value: object) -> None:
        """Merges the fields of `value` into the object at `path`. `value` must encode as a JSON object."""
        if not _json.encode(value).startswith("{"):
            raise TypeError(f"only an object can be merged, not {value!r:.60}")
        self._patch("merge", path, value=value)

    def append(self, path: str, value: object) -> None:
        """Appends `value` to the array at `path`."""
        self._patch("append", path, value=value)

    def remove(self, path: str) -> None:
        """Deletes the value at `path`."""
        self._patch("remove", path)

    def increment(self, path: str, by: float = 1) -> None:
        """Adds `by` to the number at `path`."""
        if not isinstance(by, int | float) or isinstance(by, bool) or not math.isfinite(by):
            raise TypeError(f"only a finite int or float can be added, not {by!r:.60}")
        self._patch("increment", path, value=by)

    def _patch(self, op: str, path: str, **value: object) -> None:
        _host.require_role("flow", "loom.surface")
        emit(
            "SURFACE_PATCH",
            {"surface": _host.wit_string(self.name), "op": op, "path": _host.wit_string(path), **value},
        )


def surface(name: str = "ui") -> Surface:
    """Returns this execution's surface called `name`. Its methods do not wait."""
    return Surface(name)
