"""Parses the HTTP/1.1 requests that a library writes to a socket."""

import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from .errors import unsupported

_MAX_LINE_BYTES = 64 << 10
_REQUEST_LINE = re.compile(rb"([A-Za-z_-]+) (\S+) HTTP/1\.([01])")
_START_OF_REQUEST_LINE = re.compile(rb"[A-Za-z_-]*(?: |\r?\n|\r?\Z)")
_CHUNK_SIZE = re.compile(rb"([0-9A-Fa-f]+)[ \t]*(?:;.*)?")


@dataclass
class Request:
    method: str
    target: bytes
    is_http_1_0: bool
    headers: list[tuple[str, bytes]]
    """The names are in lower case."""

    def tokens(self, name: str) -> list[bytes]:
        """Returns the comma-separated values of the headers called `name`, in lower case."""
        values = [value for key, value in self.headers if key == name]
        return [token.strip().lower() for value in values for token in value.split(b",")]

    @property
    def has_body(self) -> bool:
        return bool(self.tokens("content-length") or self.tokens("transfer-encoding"))


Event: TypeAlias = Request | bytes | None
"""The head of a request, a part of its body, or `None` if the parser needs more bytes."""


def parse_request(buffer: bytearray) -> Iterator[Event]:
    """Takes one request out of `buffer`, which the caller fills. Raises `Failure` if it is not HTTP."""
    request = yield from _head(buffer)
    codings = request.tokens("transfer-encoding")
    lengths = set(request.tokens("content-length"))
    if codings not in ([], [b"chunked"]):
        raise unsupported("this request has a `Transfer-Encoding` other than `chunked`")
    if len(lengths) + len(codings) > 1 or not all(length.isdigit() for length in lengths):
        raise unsupported("this request's `Content-Length` is not valid")
    yield request
    if codings:
        yield from _chunks(buffer)
    elif lengths:
        yield from _take(buffer, int(lengths.pop()))


def _head(buffer: bytearray) -> Generator[None, None, Request]:
    # A binary protocol may never send a line break, so check the first bytes as they arrive.
    while b"\n" not in buffer and len(buffer) < _MAX_LINE_BYTES and _START_OF_REQUEST_LINE.match(buffer):
        yield None
    start = bytes(buffer[:16])
    match = _REQUEST_LINE.fullmatch((yield from _line(buffer))) if b"\n" in buffer else None
    if match is None:
        raise unsupported(f"this connection speaks another protocol, which starts with {start[:4]!r}")
    headers: list[tuple[str, bytes]] = []
    while line := (yield from _line(buffer)):
        if line.startswith((b" ", b"\t")) and headers:
            # A line that starts with a space continues the previous header.
            name, value = headers.pop()
            headers.append((name, b"%s %s" % (value, line.strip())))
        elif b":" in line:
            key, _, value = line.partition(b":")
            headers.append((key.decode("latin-1").lower(), value.strip()))
        else:
            raise unsupported("a header of this request has no colon")
    return Request(match[1].decode(), match[2], match[3] == b"0", headers)


def _line(buffer: bytearray) -> Generator[None, None, bytes]:
    while (end := buffer.find(b"\n", 0, _MAX_LINE_BYTES)) < 0:
        if len(buffer) >= _MAX_LINE_BYTES:
            raise unsupported("a line of this request is too long")
        yield None
    line = bytes(buffer[:end])
    del buffer[: end + 1]
    return line.removesuffix(b"\r")


def _take(buffer: bytearray, count: int) -> Iterator[bytes | None]:
    while count:
        part = bytes(buffer[:count])
        del buffer[:count]
        count -= len(part)
        yield part or None


def _chunks(buffer: bytearray) -> Iterator[bytes | None]:
    while True:
        match = _CHUNK_SIZE.fullmatch((yield from _line(buffer)))
        if match is None:
            raise unsupported("the size of a chunk of this request is not valid")
        size = int(match[1], 16)
        yield from _take(buffer, size)
        if (yield from _line(buffer)):
            raise unsupported("this request has trailers, or a chunk that is longer than its size")
        if size == 0:
            return
