"""The replacement for `_socket.socket`, which is the base class of `socket.socket`."""

import _socket
import errno
import itertools
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from .connection import Connection
from .errors import ONLY_HTTP, require_network, unsupported, with_failure
from .exchange import no_answer
from .names import host_text
from .waiting import NO_REQUEST, wait_until

FIRST_DESCRIPTOR = 2**30
"""No file has a descriptor as high as this."""

_SERVER_FIRST_PORTS = {
    21: "FTP",
    22: "SSH",
    110: "POP3",
    143: "IMAP",
    993: "IMAP",
    995: "POP3",
    3306: "MySQL",
}
_SERVER_FIRST_PORTS |= dict.fromkeys([25, 465, 587], "SMTP")
"""These protocols start with a greeting. To an event loop, a wait for one looks like an idle connection."""


@dataclass
class Endpoint:
    """The state that the duplicates of a descriptor share."""

    connection: Connection | None = None
    options: dict[tuple[int, int], Any] = field(default_factory=dict)
    descriptor_count: int = 0
    has_waited: bool = False
    """True if the program has waited for the response since it last wrote."""


endpoints: dict[int, Endpoint] = {}
_descriptors = itertools.count(FIRST_DESCRIPTOR)


def os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _open(endpoint: Endpoint) -> int:
    descriptor = next(_descriptors)
    endpoints[descriptor] = endpoint
    endpoint.descriptor_count += 1
    return descriptor


def _endpoint(descriptor: int) -> Endpoint:
    if descriptor not in endpoints:
        raise os_error(errno.EBADF)
    return endpoints[descriptor]


def duplicate(descriptor: int) -> int:
    return _open(_endpoint(descriptor))


def close(descriptor: int) -> None:
    endpoint = _endpoint(descriptor)
    del endpoints[descriptor]
    endpoint.descriptor_count -= 1
    if endpoint.descriptor_count == 0 and endpoint.connection is not None:
        endpoint.connection.close()


class Socket:
    # `socket.socket` adds the slot `__weakref__`, so its base class must not have one.
    __slots__ = ("_descriptor", "_family", "_proto", "_timeout", "_type")

    def __new__(cls, *args: Any, **options: Any) -> "Socket":
        self = super().__new__(cls)
        self._descriptor = -1
        return self

    def __init__(self, family: int = -1, type: int = -1, proto: int = -1, fileno: int | None = None) -> None:
        self._family = _socket.AF_INET if family == -1 else family
        self._type = (
            _socket.SOCK_STREAM if type == -1 else type & ~(_socket.SOCK_NONBLOCK | _socket.SOCK_CLOEXEC)
        )
        self._proto = max(proto, 0)
        self._timeout = 0.0 if type != -1 and type & _socket.SOCK_NONBLOCK else _socket.getdefaulttimeout()
        if self._type != _socket.SOCK_STREAM:
            raise OSError(errno.EPROTONOSUPPORT, f"{ONLY_HTTP}, so UDP and raw sockets are not available")
        if fileno is not None:
            _endpoint(fileno)
        self._descriptor: int = _open(Endpoint()) if fileno is None else fileno

    def __del__(self) -> None:
        if self._descriptor in endpoints:
            Socket.close(self)

    family = property(lambda self: self._family)
    type = property(lambda self: self._type)
    proto = property(lambda self: self._proto)
    timeout = property(lambda self: self._timeout)

    def fileno(self) -> int:
        return self._descriptor

    def detach(self) -> int:
        descriptor = self._descriptor
        self._descriptor = -1
        return descriptor

    def close(self) -> None:
        if (endpoint := endpoints.get(self._descriptor)) is None:
            return
        try:
            if endpoint.descriptor_count == 1:
                self._deliver_unread_request(endpoint)
        finally:
            close(Socket.detach(self))

    def _deliver_unread_request(self, endpoint: Endpoint) -> None:
        """TCP delivers a request even if the client closes without reading. The host would abandon it."""
        connection = endpoint.connection
        if connection is None or endpoint.has_waited or self._timeout == 0:
            return
        wait_until(lambda: not connection.is_delivering, [connection], self._timeout)
        # With TCP, `connect` would have raised. This is the last chance to say that the request failed.
        if not connection.has_raised:
            connection.raise_failure()

    def gettimeout(self) -> float | None:
        return self._timeout

    def settimeout(self, timeout: float | None) -> None:
        if timeout is not None and not timeout >= 0:
            raise ValueError("Timeout value out of range")
        self._timeout = None if timeout is None else float(timeout)

    def getblocking(self) -> bool:
        return self._timeout != 0

    def setblocking(self, is_blocking: bool) -> None:
        self._timeout = None if is_blocking else 0.0

    def setsockopt(self, level: int, option: int, value: Any, length: int = 0) -> None:
        # The options tune TCP, which is the host's business. They are only remembered.
        _endpoint(self._descriptor).options[level, option] = value

    def getsockopt(self, level: int, option: int, length: int = 0) -> Any:
        value = _endpoint(self._descriptor).options.get((level, option), 0)
        if (level, option) == (_socket.SOL_SOCKET, _socket.SO_TYPE):
            value = self._type
        return value.to_bytes(4, sys.byteorder)[:length] if length and isinstance(value, int) else value

    def connect(self, address: tuple[Any, ...]) -> None:
        """Only notes the address. The host connects when it has a request to send."""
        require_network()
        endpoint = _endpoint(self._descriptor)
        if endpoint.connection is not None:
            raise os_error(errno.EISCONN)
        if not isinstance(address, tuple) or len(address) < 2 or not isinstance(address[1], int):
            raise TypeError(f"an address must be a host and a port, not {address!r:.60}")
        connection = Connection(host_text(address[0]), address[1], self._timeout)
        if protocol := _SERVER_FIRST_PORTS.get(connection.port):
            connection.fail(unsupported(f"this is the port of {protocol}"))
            connection.raise_failure()
        endpoint.connection = connection

    def connect_ex(self, address: tuple[Any, ...]) -> NoReturn:
        # Programs use this to test whether a port is open, and any number would be a guess.
        require_network()
        raise OSError(errno.ENOTSUP, f"{ONLY_HTTP}, so `connect_ex` cannot tell whether a port is open")

    def _require_connection(self) -> Connection:
        if (connection := _endpoint(self._descriptor).connection) is None:
            raise os_error(errno.ENOTCONN)
        return connection

    def getpeername(self) -> tuple[Any, ...]:
        connection = self._require_connection()
        return self._address(connection.host, connection.port)

    def getsockname(self) -> tuple[Any, ...]:
        return self._address("::" if self._family == _socket.AF_INET6 else "0.0.0.0", 0)

    def _address(self, host: str, port: int) -> tuple[Any, ...]:
        return (host, port, 0, 0) if self._family == _socket.AF_INET6 else (host, port)

    def bind(self, *args: object) -> NoReturn:
        raise OSError(errno.ENOTSUP, f"{ONLY_HTTP}, so they cannot listen or choose a local address")

    listen = bind
    _accept = bind

    def shutdown(self, how: int) -> None:
        connection = self._require_connection()
        if how == _socket.SHUT_WR:
            connection.close_input()
        else:
            self._deliver_unread_request(_endpoint(self._descriptor))
            connection.close()

    def _timed_out(self, flags: int) -> OSError:
        if self._timeout == 0 or flags & _socket.MSG_DONTWAIT:
            return os_error(errno.EAGAIN)
        return with_failure(TimeoutError("timed out"), no_answer("the socket's timeout passed"))

    def send(self, data: Any, flags: int = 0) -> int:
        connection = self._require_connection()
        _endpoint(self._descriptor).has_waited = False
        timeout = 0 if flags & _socket.MSG_DONTWAIT else self._timeout
        sent = 0
        with memoryview(data) as view, view.cast("B") as octets:
            while sent < len(octets):
                if not connection.is_writable and not wait_until(
                    lambda: connection.is_writable, [connection], timeout
                ):
                    if sent and timeout == 0:
                        break
                    _endpoint(self._descriptor).has_waited = True
                    raise self._timed_out(flags)
                if connection.is_at_end:
                    connection.raise_failure()
                    raise os_error(errno.EPIPE)
                sent += connection.write(octets[sent:])
        return sent

    def sendall(self, data: Any, flags: int = 0) -> None:
        if Socket.send(self, data, flags) < memoryview(data).nbytes:
            raise os_error(errno.EAGAIN)

    def sendmsg(self, buffers: Iterable[Any], ancillary: object = (), flags: int = 0) -> int:
        """asyncio needs this. Its fallback on `send` loses a buffer if that call would block."""
        sent = 0
        for buffer in buffers:
            if sent and self._timeout == 0 and not self._require_connection().is_writable:
                break
            count = Socket.send(self, buffer, flags)
            sent += count
            if count < memoryview(buffer).nbytes:
                break
        return sent

    def recv(self, size: int, flags: int = 0) -> bytes:
        if size < 0:
            raise ValueError("negative buffersize in recv")
        if flags == _socket.MSG_WAITALL:
            return self._receive_all(size)
        connection = self._require_connection()
        _endpoint(self._descriptor).has_waited = True
        timeout = 0 if flags & _socket.MSG_DONTWAIT else self._timeout
        if size and not connection.is_readable:
            if timeout != 0 and not connection.is_used:
                connection.fail(unsupported(NO_REQUEST))
            if not wait_until(lambda: connection.is_readable, [connection], timeout):
                raise self._timed_out(flags)
        if not connection.output:
            connection.raise_failure()
        data = bytes(connection.output[:size])
        if not flags & _socket.MSG_PEEK:
            del connection.output[:size]
        return data

    def _receive_all(self, size: int) -> bytes:
        data = bytearray(Socket.recv(self, size))
        while self._timeout != 0 and len(data) < size and (more := Socket.recv(self, size - len(data))):
            data += more
        return bytes(data)

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        with memoryview(buffer) as view, view.cast("B") as octets:
            data = Socket.recv(self, nbytes or len(octets), flags)
            octets[: len(data)] = data
        return len(data)

    def recvfrom(self, size: int, flags: int = 0) -> tuple[bytes, None]:
        return self.recv(size, flags), None

    def recvfrom_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> tuple[int, None]:
        return self.recv_into(buffer, nbytes, flags), None

    def sendto(self, *args: object) -> NoReturn:
        raise OSError(errno.ENOTSUP, f"{ONLY_HTTP}, so `sendto` is not available")
