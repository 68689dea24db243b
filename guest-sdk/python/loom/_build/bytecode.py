"""Compiles source files during the build, so that an import in a flow or a tool only has to run them."""

import marshal
import warnings
import zlib
from importlib.machinery import SourceFileLoader
from types import CodeType

from .._files.tree import PackedFile, Place


def compile_source(source: bytes, path: str) -> bytes | None:
    """Returns compressed bytecode, or `None` if the source is invalid. Importing it then reports the error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            code = compile(source, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return None
    return zlib.compress(marshal.dumps(code), 1)


def precompile(path: str) -> None:
    file = Place(path, path).node
    if isinstance(file, PackedFile):
        file.bytecode = compile_source(file.contents(), path)


def install() -> None:
    """Makes the import system use the bytecode, instead of looking for `.pyc` files."""

    def get_code(self: SourceFileLoader, fullname: str) -> CodeType:
        path = self.get_filename(fullname)
        file = Place(path, path).node
        if isinstance(file, PackedFile) and file.bytecode:
            code: CodeType = marshal.loads(zlib.decompress(file.bytecode))
            return code
        return self.source_to_code(self.get_data(path), path)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
