"""State that a flow publishes. The host validates the patches and folds them."""

import math
from dataclasses import dataclass

from . import _host, _json
from ._record import emit


@dataclass(frozen=True)
class Surface:
    """A JSON document that others can read. A path is keys joined by dots, and "" is the root."""

    name: str

    def set(self, path: str, value: object) -> None:
        """Replaces what is at `path`."""
        self._patch("set", path, value=value)

    def merge(self, path: str, value: object) -> None:
        """Merges `value`, which must be an object in JSON, into the one at `path`."""
        if not _json.encode(value).startswith("{"):
            raise TypeError(f"only an object can be merged, not {value!r:.60}")
        self._patch("merge", path, value=value)

    def append(self, path: str, value: object) -> None:
        """Adds `value` to the end of the array at `path`."""
        self._patch("append", path, value=value)

    def remove(self, path: str) -> None:
        """Deletes what is at `path`."""
        self._patch("remove", path)

    def increment(self, path: str, by: float = 1) -> None:
        """Adds `by` to the number at `path`."""
        if not isinstance(by, int | float) or isinstance(by, bool) or not math.isfinite(by):
            raise TypeError(f"only a finite int or float can be added, not {by!r:.60}")
        self._patch("increment", path, value=by)

    def _patch(self, op: str, path: str, **value: object) -> None:
        _host.require("flow", "loom.surface")
        emit("SURFACE_PATCH", {"surface": _host.text(self.name), "op": op, "path": _host.text(path), **value})


def surface(name: str = "ui") -> Surface:
    """One of this execution's surfaces. Its calls do not wait."""
    return Surface(name)
