"""The files and folders in memory, and the rules that decide whether a path leads to them or to the host."""

import errno
import os
import posixpath
import stat
import time
import zlib
from typing import Any

from .. import _host
from .._sources import PROJECT

TEMPORARY = "/tmp"

# A fixed time keeps a module independent of when its files were saved. A ZIP file allows nothing before 1980.
_BUILD_TIME = 315_619_200.0
_LEFT_OUT = (
    "the build leaves out hidden files, the folders of tools, and files with a word such as `key` or `token` "
    "in their path; to add a file, list it under `include` in [tool.loom] of pyproject.toml"
)
_READ_ONLY = "write to a folder from `tempfile`, or to one of the tool's `dirs`"

# `install` replaces every global that holds a function of `os`, so the original is kept in a tuple.
_original = (os.stat,)


class Node:
    """A file or a folder. Only the nodes in the temporary folder are writable."""

    __slots__ = ("modified", "number", "permissions", "writable")
    count = 0

    def __init__(self, writable: bool, permissions: int) -> None:
        Node.count += 1
        self.number = Node.count
        self.writable = writable
        self.permissions = permissions
        self.modified = time.time() if writable else _BUILD_TIME

    def touch(self) -> None:
        # The import system notices a change by this time, and a flow's clock stands still between steps.
        self.modified = max(time.time(), self.modified + 1e-6)

    def stat(self) -> os.stat_result:
        kind = stat.S_IFREG if isinstance(self, File) else stat.S_IFDIR
        size = self.size() if isinstance(self, File) else 0
        fields = (kind | self.permissions, self.number, 0, 1, 0, 0, size, *[int(self.modified)] * 3)
        times = (*[self.modified] * 3, *[int(self.modified * 1e9)] * 3)
        return os.stat_result((*fields, *times, 4096, -(-size // 512), 0))


class File(Node):
    __slots__ = ()

    def size(self) -> int:
        raise NotImplementedError

    def contents(self) -> bytes | bytearray:
        raise NotImplementedError


class PackedFile(File):
    """A file that the build added. It stays compressed, and so does the bytecode of a source file."""

    __slots__ = ("bytecode", "compressed", "length")

    def __init__(self, compressed: bytes | memoryview, length: int, bytecode: bytes | None = None) -> None:
        super().__init__(False, 0o644)
        self.compressed = compressed
        self.length = length
        self.bytecode = bytecode

    def size(self) -> int:
        return self.length

    def contents(self) -> bytes:
        return zlib.decompress(self.compressed, bufsize=self.length)


class WithheldFile(File):
    """The build left this file out, because its name suggests a secret. Only its folder lists it."""

    __slots__ = ()

    def size(self) -> int:
        return 0


class TemporaryFile(File):
    __slots__ = ("data",)

    def __init__(self, permissions: int) -> None:
        super().__init__(True, permissions)
        self.data = bytearray()

    def size(self) -> int:
        return len(self.data)

    def contents(self) -> bytearray:
        return self.data


class Folder(Node):
    __slots__ = ("entries",)

    def __init__(self, writable: bool = False, permissions: int = 0o755) -> None:
        super().__init__(writable, permissions)
        self.entries: dict[str, Node] = {}


root = Folder()
working_folder = PROJECT.rstrip("/")
missed_in_project: set[str] = set()
"""The paths that the build has looked for in vain. A later layer may add a file at one of them."""


def add(path: str, node: Node) -> None:
    """Puts `node` at the absolute `path`, and creates the folders on the way."""
    *parents, name = path.strip("/").split("/")
    folder = root
    for part in parents:
        child = folder.entries.get(part)
        if not isinstance(child, Folder):
            child = folder.entries[part] = Folder()
        folder = child
    folder.entries[name] = node


def error(number: int, *paths: Any) -> OSError:
    """Returns the error that the operating system would raise."""
    names = [path if isinstance(path, int) else os.fspath(path) for path in paths]
    if len(names) == 2:
        names.insert(1, None)
    result = OSError(number, os.strerror(number), *names)
    if number == errno.EROFS:
        result.add_note(_READ_ONLY)
    return result


class Place:
    """An absolute path in memory, which may not exist. `given` is the path as the caller wrote it."""

    __slots__ = ("given", "name", "node", "parent", "path", "problem")

    def __init__(self, path: str, given: Any) -> None:
        self.path = path
        self.given = given
        self.name = ""
        self.parent: Folder | None = None
        self.node: Node | None = root
        self.problem = errno.ENOENT
        for self.name in filter(None, path.split("/")):
            if isinstance(self.node, File):
                self.problem = errno.ENOTDIR
            self.parent = self.node if isinstance(self.node, Folder) else None
            self.node = self.parent and self.parent.entries.get(self.name)
        if isinstance(self.node, WithheldFile):
            self.node = None

    def existing(self) -> Node:
        if self.node is None:
            missing = error(self.problem, self.given)
            if self.path.startswith(PROJECT):
                missing.add_note(_LEFT_OUT)
            raise missing
        return self.node

    def folder(self) -> Folder:
        node = self.existing()
        if not isinstance(node, Folder):
            raise error(errno.ENOTDIR, self.given)
        return node

    def writable_node(self) -> Node:
        node = self.existing()
        if not node.writable:
            raise error(errno.EROFS, self.given)
        return node

    def writable_parent(self) -> Folder:
        if self.parent is None:
            raise error(self.problem, self.given)
        if not self.parent.writable:
            raise error(errno.EROFS, self.given)
        return self.parent

    def put(self, node: Node | None) -> None:
        """Makes `node` the entry at this path. `None` removes the entry."""
        parent = self.writable_parent()
        if node is None:
            del parent.entries[self.name]
        else:
            parent.entries[self.name] = node
        parent.touch()
        self.node = node


def locate(given: Any, base: str | None = None) -> Place | Any:
    """Returns the `Place` that a path names, or else the path to give to the host.

    A relative path starts at `base`, or at the working folder.
    """
    text = os.fsdecode(given)
    if not text or "\0" in text:
        return given
    is_relative = not text.startswith("/")
    start = base or working_folder
    path = posixpath.normpath(f"{start}/{text}" if is_relative else text).replace("//", "/")
    if not is_in_memory(path):
        if not is_relative:
            return given
        return os.fsencode(path) if isinstance(os.fspath(given), bytes) else path
    place = Place(path, given)
    if place.node is None and _host.role is None and path.startswith(PROJECT):
        missed_in_project.add(path)
    if place.node is None and _host.role == "tool":
        # A tool's `dirs` may lie inside a folder in memory. A relative path reaches them from `/`.
        from_project = is_relative and f"{start}/" == PROJECT
        if _is_granted(path) or (from_project and _is_granted(path.removeprefix(start))):
            return given if from_project or not is_relative else path
    if isinstance(place.node, File) and text.endswith("/"):
        raise error(errno.ENOTDIR, given)
    return place


def is_in_memory(path: str) -> bool:
    """True if the absolute `path` is under one of the top-level folders in memory."""
    first = path[1:].partition("/")[0]
    if first == TEMPORARY[1:]:
        return not (_host.role == "tool" and _is_in_granted_temporary_folder(path))
    return first in root.entries or (not first and not _exists_on_host("/"))


def _is_in_granted_temporary_folder(path: str) -> bool:
    """A tool's folder wins even if top-level code has made one with that name. Writes would be lost there."""
    while path != "/":
        if _exists_on_host(path):
            return True
        path = posixpath.dirname(path)
    return False


def _is_granted(path: str) -> bool:
    """True if the host has `path`, or a folder on the way to it that is not in memory."""
    while Place(path, path).node is None:
        if _exists_on_host(path):
            return True
        path = posixpath.dirname(path)
    return False


def _exists_on_host(path: str) -> bool:
    try:
        _original[0](path)
    except OSError:
        return False
    return True
