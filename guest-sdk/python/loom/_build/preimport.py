"""Imports modules earlier than the program asks for them, where the program cannot tell the difference.

A leading import is one that the program makes before it has done anything else. Its layer outlives an edit.
A deferred import is one inside a function. Making it during the build spares every call the work.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from importlib.abc import Loader
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import Any, TypedDict

from .. import _tracebacks
from .._files import tree
from .._sources import PROJECT
from . import extensions

# The host looks for this message, and then builds the project without the layer of leading imports.
_SHADOWED = "the project shadows a module that a package imports"
_ACT_ON_IMPORT = {"antigravity", "this"}


class Import(TypedDict):
    module: str
    names: list[str]


class DeferredImport(Import):
    required_at: tuple[str, int] | None
    """The file and the line, if the program makes this import unconditionally."""


_searched: set[str] = set()
"""The top-level names that the leading imports looked for, whether or not they found them."""


class _SearchRecorder:
    def find_spec(self, name: str, *_: object) -> None:
        _searched.add(name.partition(".")[0])


def import_leading(imports: list[Import]) -> str | None:
    """Returns an error message if an import fails."""
    recorder = _SearchRecorder()
    sys.meta_path.insert(0, recorder)
    try:
        for statement in imports:
            __import__(statement["module"], fromlist=statement["names"])
    except BaseException as error:
        return _tracebacks.format_error(error)
    finally:
        sys.meta_path.remove(recorder)
    return None


def check_shadowing() -> str | None:
    """Returns an error message if the leading imports would have found one of the project's modules or files."""
    if any(os.path.exists(path) for path in list(tree.missed_in_project)):
        return _SHADOWED
    for name in _searched - sys.stdlib_module_names:
        # A folder without `__init__.py` yields to an installed package, but not to a missing one.
        is_namespace = name not in sys.modules and os.path.isdir(PROJECT + name)
        if is_namespace or any(os.path.isfile(PROJECT + name + rest) for rest in (".py", "/__init__.py")):
            return _SHADOWED
    return None


def import_deferred(imports: list[DeferredImport]) -> str | None:
    """Returns an error message if a required import lacks a native extension. Other errors wait for the call."""
    known = {name.partition(".")[0] for name in sys.modules} | sys.stdlib_module_names
    with _watch_environment() as watched:
        for statement in imports:
            if statement["module"] in _ACT_ON_IMPORT:
                continue
            try:
                __import__(statement["module"], fromlist=statement["names"])
            except BaseException as error:
                if (cause := extensions.cause_of(error)) and (place := statement["required_at"]):
                    origin = _tracebacks.Frame(*place, "a function")
                    return _tracebacks.format_single(cause.with_traceback(None), origin)
    new_names = [name for name in sys.modules if name.partition(".")[0] not in known]
    if new_names:
        sys.meta_path.insert(0, _Prepared({name: sys.modules.pop(name) for name in new_names}, watched))
    return None


class _Reads:
    """What some imports have seen of `os.environ`."""

    def __init__(self) -> None:
        self.before = dict(os.environ)
        self.names: set[str] = set()
        self.saw_all = False
        self.written: dict[str, str] = {}

    def still_hold(self) -> bool:
        if self.saw_all:
            return dict(os.environ) == self.before
        return all(os.environ.get(name) == self.before.get(name) for name in self.names)


@contextlib.contextmanager
def _watch_environment() -> Iterator[_Reads]:
    reads = _Reads()
    original: Any = type(os.environ)

    class Watched(original):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            reads.names.add(name)
            return super().__getitem__(name)

        def __iter__(self) -> Any:
            reads.saw_all = True
            return super().__iter__()

    os.environ.__class__ = Watched
    try:
        yield reads
    finally:
        os.environ.__class__ = original
        reads.written = dict(os.environ.items() - reads.before.items())
        os.environ.clear()
        os.environ.update(reads.before)


class _Prepared(Loader):
    """Holds the packages that deferred imports loaded, until the program imports one of them.

    A package may read a variable as it is imported, such as a secret. If a variable that was read has
    changed since the build, the packages are imported afresh.
    """

    def __init__(self, modules: dict[str, ModuleType], reads: _Reads) -> None:
        self.modules = modules
        self.reads = reads

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self.modules:
            return None
        if not self.reads.still_hold():
            # An extension cannot be initialized twice.
            self.modules = {name: module for name, module in self.modules.items() if _is_extension(module)}
            self.reads = _Reads()
        if name not in self.modules:
            return None
        # `importlib.util.find_spec` shows this spec to the program, so it copies the real one.
        real = getattr(self.modules[name], "__spec__", None)
        spec = ModuleSpec(name, self, origin=real and real.origin)
        spec.submodule_search_locations = real and real.submodule_search_locations
        return spec

    def exec_module(self, module: ModuleType) -> None:
        # The import system returns whatever `sys.modules` holds afterwards.
        if all(map(_is_extension, self.modules.values())):
            sys.modules[module.__name__] = self.modules.pop(module.__name__)
        else:
            sys.modules.update(self.modules)
            os.environ.update(self.reads.written)
            self.modules = {}


def _is_extension(module: ModuleType) -> bool:
    return isinstance(getattr(module, "__dict__", {}).get("__loader__"), ExtensionFileLoader)
