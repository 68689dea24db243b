"""Exceptions as text, with the user's files and lines and without the SDK's."""

import asyncio
import re
import sys
import traceback
from collections.abc import Iterable
from typing import Any

from . import _sources
from ._sources import PACKAGES, PROJECT, SDK, STDLIB

Place = tuple[str, int, str]
"""A file, a line and a function."""

_HIDDEN = (SDK, "/world/", "<frozen importlib", f"{STDLIB}asyncio/", f"{STDLIB}importlib/")
_MOUNT = re.compile(rf"(?<![\w./])({PROJECT}|{PACKAGES}|{STDLIB})(?=[\w./-]+\.py\b)")
_MOST_PLACES = 30
_MOST_RELATED = 100


def explain(error: BaseException, origin: Place | None = None) -> str:
    """What happened and where, and then what led to it."""
    return explain_alone(error, origin) + related(error, error)


def explain_alone(error: BaseException, origin: Place | None) -> str:
    """`file:line: what happened; the fix`, then the traceback. `origin` stands in if that names no file."""
    places = _places(error) or ([origin] if origin else [])
    own = [f"{path}:{line}: " for path, line, _ in places if path.startswith(PROJECT)]
    text = [(own[-1] if own else "") + _summary(error), *_listing(places)]
    return _MOUNT.sub("", "\n".join(text))


def related(raised: BaseException, told: BaseException) -> str:
    """Lines for every cause of `raised` and every member of its groups, except for `told` itself."""
    entries: dict[str, None] = {}
    seen = set()
    waiting = [("also", raised)]
    while waiting:
        link, error = waiting.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        if (cause := _cause(error)) is not None:
            waiting.append(("after", cause))
        if isinstance(error, BaseExceptionGroup):
            waiting += [(link, member) for member in reversed(error.exceptions)]
        # Each branch of a cancelled flow raises the same failure, and once is enough.
        elif _summary(error) != _summary(told):
            entries["\n".join([f"{link} {_summary(error)}", *_listing(_places(error))])] = None
    shown = list(entries)[:_MOST_RELATED]
    if len(entries) > len(shown):
        shown.append(f"and {len(entries) - len(shown)} more")
    return _MOUNT.sub("", "".join(f"\n{entry}" for entry in shown))


def of_tasks(tasks: Iterable[asyncio.Task[Any]]) -> str:
    """Where each task is waiting."""
    places = []
    for task in tasks:
        waiting: Any = task.get_coro()
        while frame := getattr(waiting, "cr_frame", None):
            places.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
            waiting = waiting.cr_await
    return _MOUNT.sub("", "\n".join(_listing([it for it in places if not it[0].startswith(_HIDDEN)])))


def _cause(error: BaseException) -> BaseException | None:
    return error.__cause__ if error.__suppress_context__ else error.__context__


def _places(error: BaseException) -> list[Place]:
    frames = traceback.walk_tb(error.__traceback__)
    places = [(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in frames]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((error.filename, error.lineno, "<module>"))
    return [place for place in places if not place[0].startswith(_HIDDEN)]


def _listing(places: list[Place]) -> Iterable[str]:
    for path, number, function in places[-_MOST_PLACES:]:
        yield f'  File "{path}", line {number}, in {function}'
        yield from (f"    {line.strip()}" for line in _sources.lines(path)[number - 1 : number])


def _summary(error: BaseException) -> str:
    match error:
        case SyntaxError():
            detail = f"{error.msg}; correct it at or before column {error.offset or 1}"
        case ModuleNotFoundError(name=str(name)) if name.partition(".")[0] in sys.stdlib_module_names:
            detail = f"{error}; Python on WebAssembly has no such module, so do without it"
        case ModuleNotFoundError(name=str(name)):
            detail = (
                f"{error}; correct the name, or install a pure-Python package beside the source with "
                f"`python3 -m venv .venv && .venv/bin/pip install {name.partition('.')[0]}`"
            )
        case _:
            detail = str(error)
    return "; ".join([type(error).__name__ + (detail and f": {detail}"), *getattr(error, "__notes__", [])])
