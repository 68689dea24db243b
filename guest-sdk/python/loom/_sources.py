"""Python sources, carried inside the component.

A component is a snapshot of the interpreter after the build's imports, with no files. This archive serves
the imports that come later, the standard library's own among them, and the lines of tracebacks.
"""

import linecache
import re
import sys
import zlib
from collections.abc import Iterator
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import decode_source, spec_from_loader
from pathlib import Path

STDLIB, SDK, PROJECT, PACKAGES = "/python/", "/0/", "/1/", "/2/"
"""Where componentize-py mounts each folder, given the order in which `loom build` names them."""

_NEVER_USABLE = {"curses", "ensurepip", "idlelib", "pydoc_data", "tkinter", "turtle", "turtledemo", "venv"}
_IMPORT = re.compile(rb"\bfrom[ \t]+(\w+)[\w.]*[ \t]+import\b|\bimport[ \t]+([\w., \t]+)")

_paths: dict[str, str] = {}
_archive: dict[str, bytes] = {}


class _Importer(SourceLoader):
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name in _paths:
            return spec_from_loader(name, self)
        is_namespace = any(module.startswith(f"{name}.") for module in _paths)
        return ModuleSpec(name, None, is_package=True) if is_namespace else None

    def get_filename(self, name: str) -> str:
        return _paths[name]

    def get_data(self, path: str) -> bytes:
        if path not in _archive:
            raise FileNotFoundError(path)
        return zlib.decompress(_archive[path])


_importer = _Importer()


def lines(path: str) -> list[str]:
    return decode_source(_importer.get_data(path)).split("\n") if path in _archive else []


def _add(root: str, name: str) -> Iterator[bytes]:
    """Archives a top-level module or package, and yields its sources."""
    for file in sorted([*Path(root).glob(f"{name}.py"), *Path(root, name).rglob("*.py")]):
        source = file.read_bytes()
        _paths[".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")] = str(file)
        _archive[str(file)] = zlib.compress(source)
        yield source


def pack(module: str) -> None:
    """Archives the standard library, `module`, all that is imported, and what those may import later."""
    seen = {path.stem for path in Path(STDLIB).iterdir()}
    for name in sorted(seen - _NEVER_USABLE):
        list(_add(STDLIB, name))
    seen.add("loom")
    wanted = [name.partition(".")[0] for name in [module, *sys.modules]]
    while wanted:
        if (name := wanted.pop()) not in seen:
            seen.add(name)
            for source in list(_add(PROJECT, name)) or _add(PACKAGES, name):
                wanted += re.findall(r"\w+", b" ".join(map(b"".join, _IMPORT.findall(source))).decode())
    for path in _archive:
        if path.startswith(PROJECT):
            # For the tracebacks that the program prints itself.
            linecache.cache[path] = (0, None, [f"{line}\n" for line in lines(path)], path)
    # Ahead of the finder that looks for files.
    sys.meta_path.insert(-1, _importer)
