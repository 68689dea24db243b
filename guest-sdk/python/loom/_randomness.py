"""Keeps calls from sharing random numbers through the snapshot that they all start from."""

import os
import random
from typing import Any
from weakref import WeakValueDictionary

from . import _host

_BUILD_PROCESS_ID = 41
_CALL_PROCESS_ID = 42

_seed = random.Random.seed
_set_state = random.Random.setstate
_unseeded: WeakValueDictionary[int, random.Random] = WeakValueDictionary()
"""The generators that top-level code made without choosing a seed, by their `id`."""


def install() -> None:
    """Starts to track the generators that top-level code makes."""

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        _seed(self, a, version)
        if a is None:
            _unseeded[id(self)] = self
        else:
            _unseeded.pop(id(self), None)

    def setstate(self: random.Random, state: tuple[Any, ...]) -> None:
        _set_state(self, state)
        _unseeded.pop(id(self), None)

    random.Random.seed = seed  # type: ignore[method-assign]
    random.Random.setstate = setstate  # type: ignore[method-assign]
    # A call is like a forked process. Code that must not share random state with its parent, such as
    # `tempfile` and BSON's `ObjectId`, starts afresh when it sees another process id.
    os.getpid = lambda: _BUILD_PROCESS_ID if _host.role is None else _CALL_PROCESS_ID


def reseed() -> None:
    """Gives new seeds to the `random` module, and to each generator that has no chosen seed."""
    # A flow's numbers depend on how it is seeded. A tool gets a short seed, which is faster to draw.
    random.seed(None if _host.role == "flow" else int.from_bytes(os.urandom(32)))
    if not _unseeded:
        return
    # A flow's other draws must not depend on the number of generators, or a new import would break replays.
    state = random.getstate()
    for generator in list(_unseeded.values()):
        _seed(generator, random.getrandbits(128))
    random.setstate(state)
