"""Opens the files in memory: file descriptors, and the `open` function."""

import errno
import io
import os
from collections.abc import Callable
from typing import Any

from . import tree
from .tree import File, Folder, Place, TemporaryFile, error

# The host's descriptors are below this range, and those of sockets are above it.
_DESCRIPTORS = range(1 << 20, 1 << 30)
_CREATION_FLAGS = {
    "r": 0,
    "w": os.O_CREAT | os.O_TRUNC,
    "x": os.O_CREAT | os.O_EXCL,
    "a": os.O_CREAT | os.O_APPEND,
}


class Handle:
    """An open file or folder."""

    def __init__(self, place: Place, flags: int) -> None:
        self.path = place.path
        self.node = place.existing()
        self.data = self.node.contents() if isinstance(self.node, File) else b""
        # WASI gives reading and writing a bit each, whereas Linux gives reading no bit.
        access = flags & (os.O_RDONLY | os.O_WRONLY | os.O_RDWR)
        self.can_read = access != os.O_WRONLY
        self.can_write = access in (os.O_WRONLY, os.O_RDWR)
        self.appends = bool(flags & os.O_APPEND)
        self.position = 0

    def read(self, length: int) -> bytes:
        if isinstance(self.node, Folder):
            raise error(errno.EISDIR)
        if not self.can_read:
            raise error(errno.EBADF)
        if length < 0:
            raise error(errno.EINVAL)
        chunk = bytes(self.data[self.position : self.position + length])
        self.position += len(chunk)
        return chunk

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        chunk = self.read(len(view))
        view[: len(chunk)] = chunk
        return len(chunk)

    def write(self, buffer: Any) -> int:
        data = self._writable_data()
        view = memoryview(buffer).cast("B")
        if self.appends:
            self.position = len(data)
        if view and self.position > len(data):
            self.ftruncate(self.position)
        data[self.position : self.position + len(view)] = view
        self.position += len(view)
        self.node.touch()
        return len(view)

    def lseek(self, offset: int, whence: int) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self.position, os.SEEK_END: len(self.data)}
        if whence not in origins or origins[whence] + offset < 0:
            raise error(errno.EINVAL)
        self.position = origins[whence] + offset
        return self.position

    def ftruncate(self, length: int) -> None:
        data = self._writable_data()
        if length < 0:
            raise error(errno.EINVAL)
        data[length:] = b""
        data += bytes(length - len(data))
        self.node.touch()

    def fstat(self) -> os.stat_result:
        return self.node.stat()

    def isatty(self) -> bool:
        return False

    def fsync(self) -> None:
        """Does nothing, because no disk lies behind the file."""

    fdatasync = fsync

    def _writable_data(self) -> bytearray:
        if not (self.can_write and isinstance(self.data, bytearray)):
            raise error(errno.EBADF)
        return self.data


handles: dict[int, Handle] = {}
_last_descriptor = _DESCRIPTORS.start


def is_ours(descriptor: object) -> bool:
    return isinstance(descriptor, int) and descriptor in _DESCRIPTORS


def handle_of(descriptor: int) -> Handle:
    if descriptor not in handles:
        raise error(errno.EBADF)
    return handles[descriptor]


def close(descriptor: int) -> None:
    handle_of(descriptor)
    del handles[descriptor]


def open_descriptor(place: Place, flags: int, mode: int = 0o777) -> int:
    """Implements `os.open`."""
    global _last_descriptor
    if flags & os.O_CREAT:
        if place.node is None:
            place.put(TemporaryFile(mode & 0o755))
        elif flags & os.O_EXCL:
            raise error(errno.EEXIST, place.given)
    if flags & os.O_DIRECTORY:
        place.folder()
    handle = Handle(place, flags)
    if handle.can_write:
        if isinstance(handle.node, Folder):
            raise error(errno.EISDIR, place.given)
        place.writable_node()
        if flags & os.O_TRUNC:
            handle.ftruncate(0)
    _last_descriptor += 1
    handles[_last_descriptor] = handle
    return _last_descriptor


class RawFile(io.RawIOBase):
    """Takes the place of `io.FileIO` for a file in memory."""

    def __init__(self, descriptor: int, name: Any, mode: str, closefd: bool) -> None:
        self._descriptor = descriptor
        self.name = name
        self.mode = mode
        self.closefd = closefd

    def fileno(self) -> int:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        return self._descriptor

    def _handle(self) -> Handle:
        return handle_of(self.fileno())

    def readable(self) -> bool:
        return "r" in self.mode or "+" in self.mode

    def writable(self) -> bool:
        return "r" not in self.mode or "+" in self.mode

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._handle().readinto(buffer)

    def readall(self) -> bytes:
        handle = self._handle()
        return handle.read(len(handle.data))

    def write(self, buffer: Any) -> int:
        return self._handle().write(buffer)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._handle().lseek(offset, whence)

    def truncate(self, size: int | None = None) -> int:
        size = self.tell() if size is None else size
        self._handle().ftruncate(size)
        return size

    def close(self) -> None:
        if not self.closed:
            super().close()
            if self.closefd:
                handles.pop(self._descriptor, None)


def replace_open(host_open: Callable[..., Any]) -> Callable[..., Any]:
    """Returns an `open` that leaves only the host's files to `host_open`."""

    def open(
        file: Any,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        closefd: bool = True,
        opener: Callable[[Any, int], int] | None = None,
    ) -> Any:
        options = (mode, buffering, encoding, errors, newline, closefd)
        flags = _flags_of(mode)
        is_binary = flags is not None and "b" in mode
        text_options = (encoding, errors, newline)
        is_wrong = any(option is not None for option in text_options) if is_binary else buffering == 0
        if flags is None or is_wrong or not (closefd or isinstance(file, int)):
            # The original checks its arguments before it touches a file.
            return host_open(file, *options, opener)
        if isinstance(file, int):
            descriptor = file
            if not is_ours(descriptor):
                return host_open(file, *options)
        elif opener:
            descriptor = opener(os.fspath(file), flags)
            if not is_ours(descriptor):
                return host_open(file, *options, lambda *_: descriptor)
        else:
            place = tree.locate(file)
            if not isinstance(place, Place):
                return host_open(place, *options)
            descriptor = open_descriptor(place, flags, 0o666)

        raw = _raw_file(descriptor, file, mode, closefd)
        if buffering == 0:
            return raw
        buffered = _buffer(raw, buffering if buffering > 1 else 8192)
        if is_binary:
            return buffered
        text = io.TextIOWrapper(buffered, encoding, errors, newline, line_buffering=buffering == 1)
        text.mode = mode  # type: ignore[misc]
        return text

    return open


def _flags_of(mode: str) -> int | None:
    """Returns the flags of `os.open` that `mode` stands for, or `None` if `mode` is invalid."""
    if not isinstance(mode, str) or len(set(mode)) < len(mode) or {"b", "t"} <= set(mode):
        return None
    action = mode.strip("bt+")
    if action not in _CREATION_FLAGS:
        return None
    if "+" in mode:
        return _CREATION_FLAGS[action] | os.O_RDWR
    return _CREATION_FLAGS[action] | (os.O_RDONLY if action == "r" else os.O_WRONLY)


def _raw_file(descriptor: int, file: Any, mode: str, closefd: bool) -> RawFile:
    handle = handle_of(descriptor)
    action = mode.strip("bt+")
    raw_mode = f"{action}b+".replace("w", "r") if "+" in mode else f"{action}b"
    raw = RawFile(descriptor, file if isinstance(file, int) else os.fspath(file), raw_mode, closefd)
    if isinstance(handle.node, Folder):
        raw.close()
        raise error(errno.EISDIR, file)
    if action == "a":
        handle.lseek(0, os.SEEK_END)
    return raw


def _buffer(raw: RawFile, size: int) -> Any:
    if "+" in raw.mode:
        return io.BufferedRandom(raw, size)
    return io.BufferedReader(raw, size) if raw.readable() else io.BufferedWriter(raw, size)
