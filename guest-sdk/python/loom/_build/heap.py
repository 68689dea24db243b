"""Readies the interpreter's memory for a snapshot.

The host must restore each page that a call writes to, so this module makes a call write to few pages.
"""

import contextlib
import gc
import importlib
import sys
import weakref
from types import CodeType
from typing import Any

_native: Any = importlib.import_module("_loom_snapshot") if sys.platform == "wasi" else None
"""The extension in `host/build/src/python/snapshot.wat`."""


def forget_host() -> None:
    """Drops the handles that belong to the instance that is building, and not to the snapshot."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    _native.forget_host()


def freeze() -> None:
    """Stops Python from writing to the objects that exist now, unless a program changes them.

    Python would otherwise write to an object whenever it takes a reference to it or collects garbage.
    """
    is_immortal = vars(sys)["_is_immortal"]
    gc.collect()
    # This lists only the objects that are new since the last layer.
    waiting: list[Any] = gc.get_objects()
    has_finalizer: dict[int, bool] = {}
    while waiting:
        item = waiting.pop()
        if is_immortal(item):
            continue
        kind = type(item)
        if id(kind) not in has_finalizer:
            has_finalizer[id(kind)] = any("__del__" in vars(base) for base in kind.__mro__)
        # A program can tell whether such an object is ever freed. Python itself refers weakly to every class.
        if has_finalizer[id(kind)] or (weakref.getweakrefcount(item) and not issubclass(kind, type)):
            continue
        _native.make_immortal(item)
        waiting += gc.get_referents(item)
        # `get_referents` leaves these out.
        if kind is dict:
            waiting += item
        elif kind is CodeType:
            waiting += item.co_consts, item.co_names, item.co_name, item.co_qualname
    gc.freeze()


def fill_holes() -> None:
    """Makes a call's new objects lie side by side, and not in the gaps between older objects."""
    _native.fill_holes()
