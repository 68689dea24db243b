"""Formats exceptions as text. The tracebacks show the user's frames and hide the SDK's."""

import asyncio
import re
import sys
import traceback
from collections.abc import Iterable
from typing import Any, NamedTuple

from . import _sources
from ._sources import PACKAGES, PROJECT, SDK, STDLIB

_HIDDEN_PREFIXES = (SDK, "/world/", "<frozen importlib", f"{STDLIB}asyncio/", f"{STDLIB}importlib/")
_MOUNT_PREFIX = re.compile(rf"(?<![\w./])({PROJECT}|{PACKAGES}|{STDLIB})(?=[\w./-]+\.py\b)")
_MAX_FRAMES = 30
_MAX_RELATED = 100


class Frame(NamedTuple):
    path: str
    line: int
    function: str


def format_error(error: BaseException, origin: Frame | None = None) -> str:
    """Formats `error` and its traceback, followed by its causes."""
    return format_single(error, origin) + format_related(error, error)


def format_single(error: BaseException, origin: Frame | None) -> str:
    """Formats `error` without its causes, as `file:line: summary` followed by the traceback.

    If the traceback has no frame to show, `origin` is shown instead.
    """
    frames = _frames(error) or ([origin] if origin else [])
    locations = [f"{frame.path}:{frame.line}: " for frame in frames if frame.path.startswith(PROJECT)]
    innermost = locations[-1] if locations else ""
    text = [innermost + _summary(error), *_format_frames(frames)]
    return _MOUNT_PREFIX.sub("", "\n".join(text))


def format_related(raised: BaseException, reported: BaseException) -> str:
    """Formats every cause of `raised` and every member of its exception groups, except for `reported`."""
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
        # Compare by summary, because every branch of a cancelled flow raises the same failure.
        elif _summary(error) != _summary(reported):
            entries["\n".join([f"{link} {_summary(error)}", *_format_frames(_frames(error))])] = None
    shown = list(entries)[:_MAX_RELATED]
    if len(entries) > len(shown):
        shown.append(f"and {len(entries) - len(shown)} more")
    return _MOUNT_PREFIX.sub("", "".join(f"\n{entry}" for entry in shown))


def format_tasks(tasks: Iterable[asyncio.Task[Any]]) -> str:
    """Formats the frames in which each task is waiting."""
    frames = []
    for task in tasks:
        waiting: Any = task.get_coro()
        while frame := getattr(waiting, "cr_frame", None):
            frames.append(Frame(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
            waiting = waiting.cr_await
    return _MOUNT_PREFIX.sub("", "\n".join(_format_frames(_visible(frames))))


def _cause(error: BaseException) -> BaseException | None:
    return error.__cause__ if error.__suppress_context__ else error.__context__


def _frames(error: BaseException) -> list[Frame]:
    entries = traceback.walk_tb(error.__traceback__)
    frames = [Frame(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in entries]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        frames.append(Frame(error.filename, error.lineno, "<module>"))
    return _visible(frames)


def _visible(frames: list[Frame]) -> list[Frame]:
    return [frame for frame in frames if not frame.path.startswith(_HIDDEN_PREFIXES)]


def _format_frames(frames: list[Frame]) -> Iterable[str]:
    for path, number, function in frames[-_MAX_FRAMES:]:
        yield f'  File "{path}", line {number}, in {function}'
        yield from (f"    {line.strip()}" for line in _sources.lines(path)[number - 1 : number])


def _summary(error: BaseException) -> str:
    match error:
        case SyntaxError():
            detail = f"{error.msg}; correct it at or before column {error.offset or 1}"
        case ModuleNotFoundError(name=str(name)) if name.partition(".")[0] in sys.stdlib_module_names:
            detail = f"{error}; this module is not available in Python on WebAssembly, so avoid importing it"
        case ModuleNotFoundError(name=str(name)):
            detail = (
                f"{error}; correct the name, or install the package beside the source with "
                f"`python3 -m venv .venv && .venv/bin/pip install {name.partition('.')[0]}`"
            )
        case _:
            detail = str(error)
    headline = f"{type(error).__name__}: {detail}" if detail else type(error).__name__
    return "; ".join([headline, *getattr(error, "__notes__", [])])
