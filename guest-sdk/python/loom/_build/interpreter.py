"""Prepares the interpreter for its first snapshot."""

import itertools
import marshal
import os
import sys
import tempfile
import zlib
import zoneinfo
from collections.abc import Iterator
from pathlib import Path

from .._files import tree
from .._sources import PACKAGES, PROJECT, SDK, STDLIB, TIME_ZONES, TOOLCHAIN_CACHE
from . import bytecode, extensions

_UNUSABLE_STDLIB = {"curses", "ensurepip", "idlelib", "pydoc_data", "test", "tkinter", "turtledemo", "venv"}
_ZONE_FOLDER = "/usr/share/zoneinfo"

_Packed = tuple[bytes, int, bytes | None]


def prepare() -> None:
    """Copies the files that componentize-py has mounted into memory, and switches over to those copies."""
    # An extension is already linked into the component. The import system only has to see its name.
    libraries = [(str(path), (zlib.compress(b""), 0, None)) for path in Path(PACKAGES).rglob("*.so")]
    # A folder in memory hides the mounted one, so everything is read first.
    for path, packed in [*_shared_files(), *_pack(SDK, SDK), *libraries]:
        tree.add(path, tree.PackedFile(*packed))
    for folder in (PROJECT, PACKAGES):
        if not tree.is_in_memory(folder):
            tree.add(folder, tree.Folder())

    bytecode.install()
    sys.meta_path.append(extensions.Finder())
    sys.path[:] = [folder.rstrip("/") for folder in (STDLIB, SDK, PROJECT, PACKAGES)]
    tempfile.tempdir = tree.TEMPORARY
    zoneinfo.reset_tzpath([_ZONE_FOLDER])


def _shared_files() -> Iterator[tuple[str, _Packed]]:
    """Yields the standard library and the time zones. They are the same for every project, so they are cached.

    Memory that was freed still takes room in a snapshot, so this function never holds two copies.
    """
    cache = Path(TOOLCHAIN_CACHE, "packed-files")
    if not cache.exists():
        partial = cache.with_name(os.urandom(8).hex())
        with partial.open("wb") as output:
            for entry in itertools.chain(_pack(STDLIB, STDLIB), _pack(TIME_ZONES, f"{_ZONE_FOLDER}/")):
                marshal.dump(entry, output)
        partial.replace(cache)
    with cache.open("rb") as input:
        while input.peek(1):
            yield marshal.load(input)


def _pack(folder: str, destination: str) -> Iterator[tuple[str, _Packed]]:
    for parent, folders, names in os.walk(folder):
        skipped = {"__pycache__", "templates", "wit"} if folder == SDK else {"__pycache__"}
        folders[:] = set(folders) - skipped - (_UNUSABLE_STDLIB if parent == STDLIB else set())
        for name in names:
            file = Path(parent, name)
            contents = file.read_bytes()
            path = destination + str(file).removeprefix(folder)
            code = bytecode.compile_source(contents, path) if name.endswith(".py") else None
            yield path, (zlib.compress(contents), len(contents), code)
