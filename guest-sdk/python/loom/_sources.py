"""An in-memory archive of Python source files, which is stored inside the component.

A component is a snapshot of the interpreter, taken after the build has imported the program. It contains no
files. The archive serves the imports that happen at run time, including those inside the standard library.
It also supplies the source lines for tracebacks.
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

# componentize-py mounts the folders at these paths. The numbers follow the order in which `loom build`
# passes the folders to it.
STDLIB = "/python/"
SDK = "/0/"
PROJECT = "/1/"
PACKAGES = "/2/"

_UNUSABLE_STDLIB = {"curses", "ensurepip", "idlelib", "pydoc_data", "tkinter", "turtle", "turtledemo", "venv"}
_IMPORT = re.compile(rb"\bfrom[ \t]+(\w+)[\w.]*[ \t]+import\b|\bimport[ \t]+([\w., \t]+)")

_paths: dict[str, str] = {}
"""Maps a module's name to its path."""
_archive: dict[str, bytes] = {}
"""Maps a path to its compressed source."""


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


def _archive_module(root: str, name: str) -> Iterator[bytes]:
    """Archives a top-level module or package, and yields its sources."""
    for file in sorted([*Path(root).glob(f"{name}.py"), *Path(root, name).rglob("*.py")]):
        source = file.read_bytes()
        module = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        _paths[module] = str(file)
        _archive[str(file)] = zlib.compress(source)
        yield source


def _imported_names(source: bytes) -> list[str]:
    """Returns the words in the import statements of `source`. Some of them may not be module names."""
    imports = b" ".join(b"".join(groups) for groups in _IMPORT.findall(source))
    return re.findall(r"\w+", imports.decode())


def pack(module: str) -> None:
    """Archives the standard library, `module`, every imported module, and whatever those may import."""
    seen = {path.stem for path in Path(STDLIB).iterdir()}
    for name in sorted(seen - _UNUSABLE_STDLIB):
        list(_archive_module(STDLIB, name))
    seen.add("loom")
    wanted = [name.partition(".")[0] for name in [module, *sys.modules]]
    while wanted:
        if (name := wanted.pop()) not in seen:
            seen.add(name)
            for source in list(_archive_module(PROJECT, name)) or _archive_module(PACKAGES, name):
                wanted += _imported_names(source)
    for path in _archive:
        if path.startswith(PROJECT):
            # This gives source lines to the tracebacks that the program prints itself.
            linecache.cache[path] = (0, None, [f"{line}\n" for line in lines(path)], path)
    # Put the importer before the last finder, which searches the file system.
    sys.meta_path.insert(-1, _importer)
