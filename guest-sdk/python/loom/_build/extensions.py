"""Explains why a native extension is missing, when something imports it."""

from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

unavailable: dict[str, str] = {}
"""Maps the name of an installed extension that is not in the component to the reason and the remedy."""


class NativeExtensionError(ModuleNotFoundError):
    """A package that has a fallback in Python catches this error, as it would a missing module."""


class Finder(Loader):
    """Comes last in `sys.meta_path`, so a source file of the same name wins."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in unavailable else None

    def exec_module(self, module: ModuleType) -> None:
        raise NativeExtensionError(unavailable[module.__name__])


def cause_of(error: BaseException | None) -> NativeExtensionError | None:
    """Returns the missing extension that led to `error`. Packages often raise an error of their own instead."""
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, NativeExtensionError):
            return error
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return None


def explain(error: BaseException, message: str) -> str:
    """Adds the missing extension that led to `error` to its `message`, if the package has hidden that cause."""
    cause = cause_of(error)
    return message if cause is None or str(cause) in message else f"{message}\nafter {cause}"
