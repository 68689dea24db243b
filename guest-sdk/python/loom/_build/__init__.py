"""The part of the SDK that runs while a component is built.

A component is a snapshot of the interpreter's memory. `loom build` makes it in layers, and caches each one:

1. componentize-py imports the SDK, and `interpreter.prepare` puts the standard library in memory.
2. A call to `load` adds the packages' files, and compiles them.
3. A call to `load` imports the packages that the program begins by importing.
4. A call to `load` adds the project's files, and runs the program's top level.

So an edit repeats only the last step. `host/build/src/python/archive.rs` writes what `load` reads.
"""

import importlib
import json
import random
import sys
from collections.abc import Callable
from typing import Any

from .._files import tree
from . import bytecode, extensions, heap, preimport


def load(archive: bytes, run_program: Callable[[str], str | None]) -> str | None:
    """Adds one layer to the interpreter. Returns an error message if that fails."""
    random.seed()
    plan = _unpack(archive)
    extensions.unavailable.update(plan["unavailable"])
    for path in plan["compile"]:
        bytecode.precompile(path)
    importlib.invalidate_caches()
    sys.path_importer_cache.clear()

    problem = preimport.import_leading(plan["leading"])
    if program := plan["program"]:
        problem = preimport.check_shadowing() or run_program(program) or preimport.import_deferred(plan["deferred"])
    heap.freeze()
    heap.forget_host()
    if program:
        heap.fill_holes()
    return problem


def _unpack(archive: bytes) -> Any:
    """Adds the archive's files to the file system, and returns its plan."""
    start = 4 + int.from_bytes(archive[:4], "little")
    plan = json.loads(archive[4:start])
    view = memoryview(archive)
    for file in plan["files"]:
        end = start + file["compressed_length"]
        tree.add(file["path"], tree.PackedFile(view[start:end], file["length"]))
        start = end
    for path in plan["withheld"]:
        tree.add(path, tree.WithheldFile(writable=False, permissions=0))
    return plan
