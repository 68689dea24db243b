"""The server's end of a socket: it turns HTTP/1.1 requests into exchanges, and writes their responses."""

from collections.abc import Iterator
from http import HTTPStatus
from string import punctuation
from typing import Any
from urllib.parse import quote

from .._failure import Failure
from .errors import to_os_error, unsupported
from .exchange import CHUNK_BYTES, Exchange, RequestHead, no_answer
from .request_parser import Event, Request, parse_request

TLS_HELLO = b"\x16loom-tls "
"""Starts the line that stands in for a handshake when TLS runs on memory buffers. The host name follows."""
TLS_ACCEPTED = b"\x16loom-tls\n"

_MAX_BUFFERED_BYTES = 4 * CHUNK_BYTES
_HOP_HEADERS = {"connection", "keep-alive", "proxy-connection", "transfer-encoding", "expect"}
"""These headers concern only the link between the library and this connection."""
_URL_SAFE_CHARACTERS = "".join(set(punctuation) - set('"<>`'))
_REASONS = {status.value: status.phrase.encode() for status in HTTPStatus}


class Connection:
    """It handles one request at a time. No method blocks, and a failure is kept until the library sees it."""

    def __init__(self, host: str, port: int, connect_timeout: float | None) -> None:
        self.host = host
        self.port = port
        self.output = bytearray()
        """The bytes that the library has yet to read."""
        self.is_used = False
        """True once the head of a request has arrived."""
        self.is_at_end = False
        """True if no more bytes will be added to `output`."""
        self.has_raised = False
        """True once the library has been given the failure."""
        self._failure: Failure | None = None
        self._is_https = False
        self._connect_timeout = connect_timeout
        self._input = bytearray()
        self._is_input_closed = False
        self._parser: Iterator[Event] | None = None
        """The parser of the request that the library is writing."""
        self._exchange: Exchange | None = None
        self._writer: Iterator[bytes | None] | None = None
        """Yields the response to the current request, and yields `None` when it must wait for the host."""

    @property
    def _authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == (443 if self._is_https else 80) else f"{host}:{self.port}"

    @property
    def is_readable(self) -> bool:
        # A library that has its response stops using the socket, and the rest of its request would be lost.
        # A full buffer is the exception, because the server may need room before it reads any more.
        if self._is_flushing and self._has_room:
            return False
        return bool(self.output) or self.is_at_end

    @property
    def _is_flushing(self) -> bool:
        return (
            self._exchange is not None and self._exchange.must_finish_upload and bool(self._exchange.unsent)
        )

    @property
    def _has_room(self) -> bool:
        return len(self.output) < _MAX_BUFFERED_BYTES

    @property
    def is_writable(self) -> bool:
        return self._exchange is None or len(self._exchange.unsent) < _MAX_BUFFERED_BYTES

    @property
    def is_delivering(self) -> bool:
        """True if the library has written a whole request, and the server may not have it yet."""
        if self._parser is not None or self._exchange is None:
            return False
        return self._exchange.status is None or self._is_flushing

    def raise_failure(self) -> None:
        if self._failure is not None:
            self.has_raised = True
            raise to_os_error(self._failure, self._authority)

    def start_tls(self, server_name: str) -> None:
        if self.is_used or self._is_https:
            self.fail(unsupported("this connection starts TLS after it has been used"))
        elif server_name and server_name.rstrip(".").lower() != self.host.rstrip(".").lower():
            message = f"the host checks the certificate for the name in the URL, and not for {server_name}"
            self.fail(Failure("http.malformed", message))
        self._is_https = True

    def write(self, data: memoryview) -> int:
        """Takes the start of `data`, and returns the number of bytes that it took."""
        part = data[:_MAX_BUFFERED_BYTES]
        self._input += part
        self.advance()
        return len(part)

    def close_input(self) -> None:
        self._is_input_closed = True
        self.advance()

    def close(self) -> None:
        self.is_at_end = True
        self._parser = None
        self._end_exchange()

    def fail(self, failure: Failure) -> None:
        self._failure = failure
        self.close()

    def sources(self) -> list[Any]:
        """Returns the host's resources that this connection is waiting for."""
        return self._exchange.sources(wants_body=self._has_room) if self._exchange else []

    def leave_queue(self) -> bool:
        """Makes a request that waits for `max-requests` start now or fail. Returns true if there was one."""
        if self._exchange is None or not self._exchange.is_queued:
            return False
        self._exchange.may_queue = False
        return True

    def advance(self) -> None:
        """Moves as much data in each direction as it can without blocking."""
        try:
            while not self.is_at_end:
                self._read_request()
                if not self._write_response():
                    break
        except Failure as failure:
            self.fail(failure)

    def _read_request(self) -> None:
        if self._parser is None:
            if self._exchange is not None:
                return
            self._accept_tls()
            if not self._input or self._input.startswith(TLS_HELLO):
                self.is_at_end |= self._is_input_closed
                return
            self._parser = parse_request(self._input)
        for event in self._parser:
            if event is None:
                if self._is_input_closed:
                    raise unsupported("the socket was shut down in the middle of one")
                return
            if isinstance(event, Request):
                self._start_exchange(event)
            elif self._exchange is not None:
                self._exchange.write(event)
        self._parser = None
        if self._exchange is not None:
            self._exchange.end_body()

    def _accept_tls(self) -> None:
        if self._input.startswith(TLS_HELLO) and self._input.endswith(b"\n"):
            self.start_tls(self._input[len(TLS_HELLO) : -1].decode())
            self._input.clear()
            if not self.is_at_end:
                self.output += TLS_ACCEPTED

    def _start_exchange(self, request: Request) -> None:
        if request.tokens("upgrade"):
            raise unsupported("this request upgrades to another protocol, such as WebSocket")
        if not request.target.startswith(b"/"):
            message = "a tool's code cannot choose a proxy; set `proxy` in the tool's entry in `loom.toml`"
            raise Failure("http.malformed", message)
        head = RequestHead(
            method=request.method,
            is_https=self._is_https,
            authority=self._authority,
            target=quote(request.target, _URL_SAFE_CHARACTERS),
            headers=[(name, value) for name, value in request.headers if name not in _HOP_HEADERS],
            has_body=request.has_body,
            connect_timeout=self._connect_timeout,
        )
        self.is_used = True
        self._exchange = Exchange(head, may_queue=True)
        self._writer = self._respond(request, self._exchange)
        if b"100-continue" in request.tokens("expect"):
            self.output += b"HTTP/1.1 100 Continue\r\n\r\n"

    def _write_response(self) -> bool:
        """Returns true if it has finished a response."""
        if self._exchange is None or self._writer is None:
            return False
        self._exchange.advance()
        # A library that does not read holds the server back, as it would with TCP.
        while self._has_room:
            part = next(self._writer, b"")
            if part is None:
                break
            if not part:
                self._end_exchange()
                return True
            self.output += part
        return False

    def _end_exchange(self) -> None:
        if self._exchange is not None:
            self._exchange.close()
        self._exchange = None
        self._writer = None

    def _respond(self, request: Request, exchange: Exchange) -> Iterator[bytes | None]:
        while exchange.status is None:
            yield None
        headers = [(name, value) for name, value in exchange.headers if name not in _HOP_HEADERS]
        # The host removes `Content-Length` if it decompresses or scrubs the body.
        declared = dict(headers).get("content-length", b"")
        length = int(declared) if declared.isdigit() else None
        if request.method == "HEAD" or exchange.status in (204, 304):
            length = 0
        is_chunked = length is None and not request.is_http_1_0
        is_last = request.is_http_1_0 or b"close" in request.tokens("connection")
        if is_chunked:
            headers.append(("transfer-encoding", b"chunked"))
        if is_last:
            headers.append(("connection", b"close"))
        lines = [b"%s: %s\r\n" % (name.encode(), value) for name, value in headers]
        reason = _REASONS.get(exchange.status, b"")
        yield b"HTTP/1.1 %d %s\r\n%s\r\n" % (exchange.status, reason, b"".join(lines))
        yield from _body(exchange, length, is_chunked)
        exchange.close_response()
        while exchange.must_finish_upload:
            yield None
        self.is_at_end |= is_last


def _body(exchange: Exchange, length: int | None, is_chunked: bool) -> Iterator[bytes | None]:
    received = 0
    while received != length and (data := exchange.read()) is not None:
        received += len(data)
        if length is not None and received > length:
            break
        if not data:
            yield None
        else:
            yield b"%x\r\n%s\r\n" % (len(data), data) if is_chunked else data
    if length not in (None, received):
        raise no_answer("the body does not match its `Content-Length`")
    if is_chunked:
        yield b"0\r\n\r\n"
