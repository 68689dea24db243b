"""The functions of `os` that take a path, for paths in memory. Each takes a `Place` instead of the path."""

import errno
import os
import posixpath
from collections.abc import Iterator
from types import GenericAlias
from typing import Any, Self

from . import streams, tree
from .tree import File, Folder, Node, Place, error


def stat(place: Place, *, follow_symlinks: bool = True) -> os.stat_result:
    return place.existing().stat()


def access(place: Place, mode: int, *, effective_ids: bool = False, follow_symlinks: bool = True) -> bool:
    node = place.node
    if node is None or (mode & os.W_OK and not node.writable):
        return False
    return not mode & os.X_OK or bool(node.permissions & 0o100)


def readlink(place: Place) -> str:
    place.existing()
    raise error(errno.EINVAL, place.given)


def listdir(place: Place) -> list[Any]:
    names = sorted(place.folder().entries)
    is_bytes = not isinstance(place.given, int) and isinstance(os.fspath(place.given), bytes)
    return [os.fsencode(name) for name in names] if is_bytes else names


class DirEntry:
    """Takes the place of `os.DirEntry`, which Python code cannot create."""

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __init__(self, name: Any, path: Any, node: Node) -> None:
        self.name = name
        self.path = path
        self._node = node

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # `shutil` asks `isinstance(entry, os.DirEntry)`.
        return os.DirEntry

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def inode(self) -> int:
        return self._node.number

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return isinstance(self._node, Folder)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return isinstance(self._node, File)

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._node.stat()


class FolderScan(Iterator[DirEntry]):
    """Implements `os.scandir`."""

    def __init__(self, place: Place) -> None:
        nodes = place.folder().entries
        entries = []
        for name in listdir(place):
            path = name if isinstance(place.given, int) else posixpath.join(place.given, name)
            entries.append(DirEntry(name, path, nodes[os.fsdecode(name)]))
        self._entries = iter(entries)

    def __next__(self) -> DirEntry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter([])


def mkdir(place: Place, mode: int = 0o777) -> None:
    if place.node is not None:
        raise error(errno.EEXIST, place.given)
    place.put(Folder(writable=True, permissions=mode & 0o755))


def rmdir(place: Place) -> None:
    if place.folder().entries:
        raise error(errno.ENOTEMPTY, place.given)
    place.put(None)


def unlink(place: Place) -> None:
    if isinstance(place.existing(), Folder):
        raise error(errno.EISDIR, place.given)
    place.put(None)


def rename(source: Place, target: Place) -> None:
    node = source.existing()
    source.writable_parent()
    target.writable_parent()
    if node is target.node:
        return
    if target.path.startswith(f"{source.path}/"):
        raise error(errno.EINVAL, source.given, target.given)
    if isinstance(target.node, Folder) and (target.node.entries or isinstance(node, File)):
        raise error(errno.EISDIR if isinstance(node, File) else errno.ENOTEMPTY, source.given, target.given)
    if isinstance(target.node, File) and isinstance(node, Folder):
        raise error(errno.ENOTDIR, source.given, target.given)
    source.put(None)
    target.put(node)


def link(source: Place, target: Place, *, follow_symlinks: bool = True) -> None:
    """Refuses, as a file system without links does."""
    raise error(errno.ENOTSUP, source.given, target.given)


def truncate(place: Place, length: int) -> None:
    descriptor = streams.open_descriptor(place, os.O_WRONLY)
    try:
        streams.handle_of(descriptor).ftruncate(length)
    finally:
        streams.close(descriptor)


def chmod(place: Place, mode: int, *, follow_symlinks: bool = True) -> None:
    place.writable_node().permissions = mode & 0o7777


def utime(
    place: Place,
    times: tuple[float, float] | None = None,
    *,
    ns: tuple[int, int] | None = None,
    follow_symlinks: bool = True,
) -> None:
    node = place.writable_node()
    if ns:
        node.modified = ns[1] / 1e9
    elif times:
        node.modified = float(times[1])
    else:
        node.touch()


def chdir(path: Any) -> None:
    """Changes the working folder, which may be in memory or on the host."""
    if isinstance(path, int):
        tree.working_folder = streams.handle_of(path).path
        return
    place = tree.locate(path)
    if isinstance(place, Place):
        place.folder()
        tree.working_folder = place.path
    else:
        os.scandir(place).close()
        tree.working_folder = posixpath.normpath(posixpath.join("/", os.fsdecode(place)))


def expanduser(path: Any) -> Any:
    """Makes the temporary folder the home folder, unless `HOME` is set. A component has no users."""
    given = os.fspath(path)
    first, slash, rest = os.fsdecode(given).partition("/")
    if first != "~":
        return given
    expanded = os.environ.get("HOME", tree.TEMPORARY).rstrip("/") + slash + rest or "/"
    return os.fsencode(expanded) if isinstance(given, bytes) else expanded


def getcwd() -> str:
    return tree.working_folder


def getcwdb() -> bytes:
    return os.fsencode(tree.working_folder)
