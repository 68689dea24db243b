"""A file system in the instance's memory, underneath `open` and `os`.

It holds the standard library, the time zones, the packages and the project, which are all read-only. It also
holds `/tmp`, which each instance has to itself. Every other path goes to the host, which has only a tool's
`dirs`. The files are part of the snapshot, so a replay reads what the first run read.

`pathlib`, `shutil`, `tempfile` and the import system all build on the functions that `install` replaces.
C code that opens a file by itself, such as `sqlite3` and `io.FileIO`, sees only the host's files.
"""

import builtins
import errno
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from . import calls, streams, tree
from .tree import Place

_Function = Callable[..., Any]

_TAKING_A_PATH: dict[str, _Function] = {
    "access": calls.access,
    "chmod": calls.chmod,
    "listdir": calls.listdir,
    "lstat": calls.stat,
    "mkdir": calls.mkdir,
    "open": streams.open_descriptor,
    "readlink": calls.readlink,
    "remove": calls.unlink,
    "rmdir": calls.rmdir,
    "scandir": calls.FolderScan,
    "stat": calls.stat,
    "truncate": calls.truncate,
    "unlink": calls.unlink,
    "utime": calls.utime,
}
_TAKING_TWO_PATHS: dict[str, _Function] = {
    "link": calls.link,
    "rename": calls.rename,
    "replace": calls.rename,
}
_TAKING_A_DESCRIPTOR = (
    "fdatasync",
    "fstat",
    "fsync",
    "ftruncate",
    "isatty",
    "lseek",
    "read",
    "readinto",
    "write",
)


def install() -> None:
    """Replaces the functions that reach files. It does nothing outside a component.

    This must come before most imports, because modules such as `tempfile` keep the functions that they find.
    """
    if sys.platform == "wasi":
        _replace_functions()


def _replace_functions() -> None:
    tree.add(tree.TEMPORARY, tree.Folder(writable=True, permissions=0o777))
    os.path.expanduser = calls.expanduser
    replacements: dict[Any, _Function] = {
        builtins.open: streams.replace_open(builtins.open),
        os.chdir: calls.chdir,
        os.close: _by_descriptor(os.close, streams.close),
        os.getcwd: calls.getcwd,
        os.getcwdb: calls.getcwdb,
        os.symlink: _replace_symlink(os.symlink),
    }
    for name, function in _TAKING_A_PATH.items():
        if original := getattr(os, name, None):
            replacements[original] = _by_path(original, function)
    for name, function in _TAKING_TWO_PATHS.items():
        replacements[getattr(os, name)] = _by_two_paths(getattr(os, name), function)
    for name in _TAKING_A_DESCRIPTOR:
        if original := getattr(os, name, None):
            replacements[original] = _by_descriptor(original, functools.partial(_call_handle, name))

    # Like a built-in function, a `staticmethod` does not become a method when a class stores it.
    wrapped = {old: staticmethod(functools.wraps(old)(new)) for old, new in replacements.items()}
    for module in list(sys.modules.values()):
        for name, value in list(vars(module).items()):
            if isinstance(value, type(len)) and value in wrapped:
                setattr(module, name, wrapped[value])
    for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        supported.update([wrapped[old] for old in supported if old in wrapped])


def _locate(path: Any, dir_fd: int | None) -> Place | Any:
    if isinstance(path, int):
        if not streams.is_ours(path):
            return path
        handle = streams.handle_of(path)
        place = Place(handle.path, path)
        place.node = handle.node
        return place
    if dir_fd is None:
        return tree.locate(path)
    if streams.is_ours(dir_fd):
        return tree.locate(path, streams.handle_of(dir_fd).path)
    return tree.locate(path) if os.path.isabs(path) else path


def _by_path(original: _Function, in_memory: _Function) -> _Function:
    has_default = in_memory in (calls.listdir, calls.FolderScan)

    def call(path: Any = None, *arguments: Any, **options: Any) -> Any:
        place = _locate("." if path is None and has_default else path, options.get("dir_fd"))
        if not isinstance(place, Place):
            return original(place, *arguments, **options)
        options.pop("dir_fd", None)
        return in_memory(place, *arguments, **options)

    return call


def _by_two_paths(original: _Function, in_memory: _Function) -> _Function:
    def call(
        src: Any, dst: Any, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None, **options: Any
    ) -> Any:
        source = _locate(src, src_dir_fd)
        target = _locate(dst, dst_dir_fd)
        if isinstance(source, Place) != isinstance(target, Place):
            # `shutil.move` answers this error by copying.
            raise tree.error(errno.EXDEV, src, dst)
        if isinstance(source, Place):
            return in_memory(source, target, **options)
        return original(source, target, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd, **options)

    return call


def _replace_symlink(original: _Function) -> _Function:
    def call(src: Any, dst: Any, target_is_directory: bool = False, *, dir_fd: int | None = None) -> None:
        target = _locate(dst, dir_fd)
        if isinstance(target, Place):
            raise tree.error(errno.ENOTSUP, src, dst)
        original(src, target, target_is_directory, dir_fd=dir_fd)

    return call


def _by_descriptor(original: _Function, in_memory: _Function) -> _Function:
    def call(fd: Any, *arguments: Any) -> Any:
        descriptor = fd.fileno() if hasattr(fd, "fileno") else fd
        return in_memory(descriptor, *arguments) if streams.is_ours(descriptor) else original(fd, *arguments)

    return call


def _call_handle(method: str, descriptor: int, *arguments: Any) -> Any:
    return getattr(streams.handle_of(descriptor), method)(*arguments)
