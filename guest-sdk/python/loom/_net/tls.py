"""The replacement for `_ssl`. It encrypts nothing: a handshake only marks the connection as `https`.

The host does the TLS, and it always verifies the server. A setting that would make a connection safer than
that, or that the connection needs in order to work, raises an error that names the remedy.
"""

import os
import weakref
from typing import Any, NoReturn

from . import tls_constants as constants
from .connection import TLS_ACCEPTED, TLS_HELLO
from .sockets import Socket

# `ssl` expects the constants in this module, including the private ones.
globals().update({name: value for name, value in vars(constants).items() if not name.startswith("__")})

_MIN_PUBLIC_BUNDLE_BYTES = 64 << 10
"""A bundle of public roots, such as certifi's, is larger than this. The host's own roots stand in for it."""
_PURPOSES = {
    "1.3.6.1.5.5.7.3.1": (129, "serverAuth", "TLS Web Server Authentication"),
    "1.3.6.1.5.5.7.3.2": (130, "clientAuth", "TLS Web Client Authentication"),
}


class SSLError(OSError):
    library: str | None = None
    reason: str | None = None

    def __str__(self) -> str:
        return self.strerror or super().__str__()


class SSLZeroReturnError(SSLError): ...


class SSLWantReadError(SSLError): ...


class SSLWantWriteError(SSLError): ...


class SSLSyscallError(SSLError): ...


class SSLEOFError(SSLError): ...


class SSLCertVerificationError(SSLError, ValueError): ...


class SSLSession:
    """Exists for annotations. No connection has a session."""


def _refuse(what: str) -> NoReturn:
    raise SSLError(constants.SSL_ERROR_SSL, f"the host does the TLS, so {what}")


def txt2obj(text: str, name: bool = False) -> tuple[int, str, str, str]:
    if text not in _PURPOSES:
        raise ValueError(f"unknown object '{text}'")
    return (*_PURPOSES[text], text)


def nid2obj(number: int) -> NoReturn:
    raise ValueError(f"unknown NID {number}")


def get_default_verify_paths() -> tuple[str, str, str, str]:
    return "SSL_CERT_FILE", "", "SSL_CERT_DIR", ""


def RAND_status() -> bool:
    return True


def RAND_add(data: object, entropy: float) -> None:
    """The host's random source needs no seed."""


def RAND_bytes(count: int) -> bytes:
    return os.urandom(count)


class MemoryBIO:
    def __init__(self) -> None:
        self._data = bytearray()
        self._is_closed = False

    @property
    def pending(self) -> int:
        return len(self._data)

    @property
    def eof(self) -> bool:
        return self._is_closed and not self._data

    def read(self, size: int = -1) -> bytes:
        data = bytes(self._data if size < 0 else self._data[:size])
        del self._data[: len(data)]
        return data

    def write(self, data: Any) -> int:
        if self._is_closed:
            raise SSLError("cannot write() after write_eof()")
        self._data += data
        return memoryview(data).nbytes

    def write_eof(self) -> None:
        self._is_closed = True


class _Setting:
    """An attribute of a context. `ssl` sets these through `super()`, which needs a descriptor."""

    def __init__(self, default: object) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._key = f"_loom_{name}"

    def __get__(self, context: object, owner: type | None = None) -> Any:
        return self if context is None else vars(context).get(self._key, self._default)

    def __set__(self, context: object, value: object) -> None:
        vars(context)[self._key] = value


class _SSLContext:
    protocol = _Setting(constants.PROTOCOL_TLS)
    options = _Setting(constants.OP_ALL | constants.OP_NO_SSLv3 | constants.OP_NO_COMPRESSION)
    minimum_version = _Setting(constants.PROTO_TLSv1_2)
    maximum_version = _Setting(constants.PROTO_MAXIMUM_SUPPORTED)
    verify_flags = _Setting(constants.VERIFY_X509_TRUSTED_FIRST)
    verify_mode = _Setting(constants.CERT_NONE)
    check_hostname = _Setting(False)
    post_handshake_auth = None
    _host_flags = 0
    _offers_http_1_1 = False
    _trusts_public_roots = False
    _trusts_private_roots = False

    def __new__(cls, protocol: int) -> "_SSLContext":
        self = super().__new__(cls)
        # A subclass may override the properties, and its `__init__` has not run yet.
        vars(self)["_loom_protocol"] = protocol
        if protocol == constants.PROTOCOL_TLS_CLIENT:
            vars(self).update(_loom_verify_mode=constants.CERT_REQUIRED, _loom_check_hostname=True)
        return self

    def set_default_verify_paths(self) -> None:
        self._trusts_public_roots = True

    def load_verify_locations(self, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        if cafile is None and capath is None and cadata is None:
            raise TypeError("cafile, capath and cadata cannot be all omitted")
        size = (os.stat(cafile).st_size if cafile else 0) + len(cadata or "")
        if size >= _MIN_PUBLIC_BUNDLE_BYTES:
            self._trusts_public_roots = True
        else:
            self._trusts_private_roots = True

    def load_cert_chain(self, certfile: object, keyfile: object = None, password: object = None) -> NoReturn:
        _refuse("code cannot load a client certificate; set `client-cert` in the tool's entry in `loom.toml`")

    def set_ciphers(self, ciphers: str) -> None:
        """Libraries call this with their defaults. The host offers only modern ciphers."""

    def _set_alpn_protocols(self, protocols: bytes) -> None:
        self._offers_http_1_1 = b"\x08http/1.1" in protocols

    def _check_settings(self, server_side: bool) -> None:
        if server_side:
            _refuse("a tool cannot be a TLS server")
        is_verifying = self.verify_mode != constants.CERT_NONE
        if is_verifying and self._trusts_private_roots and not self._trusts_public_roots:
            _refuse("code cannot choose the certificates to trust; set `ca` in the tool's entry instead")
        if self.verify_flags & constants.VERIFY_CRL_CHECK_CHAIN:
            _refuse("code cannot require a check of revocation lists")
        if self.minimum_version in (constants.PROTO_TLSv1_3, constants.PROTO_MAXIMUM_SUPPORTED):
            _refuse("code cannot require TLS 1.3; the host accepts TLS 1.2 as well")

    def _wrap_socket(self, sock: Socket, server_side: bool, server_hostname: str | None, **_: object) -> Any:
        self._check_settings(server_side)
        return _SocketChannel(self, server_hostname, sock)

    def _wrap_bio(
        self,
        incoming: MemoryBIO,
        outgoing: MemoryBIO,
        server_side: bool,
        server_hostname: str | None,
        **_: object,
    ) -> Any:
        self._check_settings(server_side)
        return _BufferChannel(self, server_hostname, incoming, outgoing)


class _Channel:
    """The object behind an `SSLSocket` or an `SSLObject`. It knows nothing of the host's real connection."""

    server_side = False
    session = None
    session_reused = False

    def __init__(self, context: _SSLContext, server_hostname: str | None) -> None:
        self.context = context
        self.server_hostname = server_hostname
        self._has_shaken_hands = False

    def _receive(self, size: int) -> bytes:
        raise NotImplementedError

    def do_handshake(self) -> None:
        raise NotImplementedError

    def read(self, size: int, buffer: Any = None) -> bytes | int:
        self.do_handshake()
        if buffer is None:
            return self._receive(size)
        with memoryview(buffer) as view, view.cast("B") as octets:
            data = self._receive(min(size, len(octets)) if size > 0 else len(octets))
            octets[: len(data)] = data
        return len(data)

    def selected_alpn_protocol(self) -> str | None:
        return "http/1.1" if self.context._offers_http_1_1 else None

    def getpeercert(self, binary_form: bool = False) -> dict[str, Any]:
        if binary_form:
            _refuse("code cannot see or pin the server's certificate")
        # asyncio asks for this after every handshake.
        return {}

    def _unknown(self, *args: object) -> None:
        return None

    cipher = compression = version = shared_ciphers = _unknown
    get_channel_binding = get_verified_chain = get_unverified_chain = _unknown


class _SocketChannel(_Channel):
    def __init__(self, context: _SSLContext, server_hostname: str | None, sock: Socket) -> None:
        super().__init__(context, server_hostname)
        # The socket owns this channel, and must close as soon as the program drops it.
        self._socket: Any = weakref.ref(sock)

    def do_handshake(self) -> None:
        if not self._has_shaken_hands:
            connection = self._socket()._require_connection()
            connection.start_tls(self.server_hostname or "")
            connection.raise_failure()
            self._has_shaken_hands = True

    def _receive(self, size: int) -> bytes:
        try:
            return Socket.recv(self._socket(), size)
        except BlockingIOError:
            raise SSLWantReadError(constants.SSL_ERROR_WANT_READ, "no data has arrived") from None

    def write(self, data: Any) -> int:
        self.do_handshake()
        try:
            return Socket.send(self._socket(), data)
        except BlockingIOError:
            raise SSLWantWriteError(constants.SSL_ERROR_WANT_WRITE, "the buffer is full") from None

    def pending(self) -> int:
        return len(self._socket()._require_connection().output)

    def shutdown(self) -> Any:
        return self._socket()


class _BufferChannel(_Channel):
    """The program carries these buffers to a socket itself, so the mark must travel with the data."""

    def __init__(
        self, context: _SSLContext, server_hostname: str | None, incoming: MemoryBIO, outgoing: MemoryBIO
    ) -> None:
        super().__init__(context, server_hostname)
        self._incoming = incoming
        self._outgoing = outgoing
        self._has_sent_hello = False

    def do_handshake(self) -> None:
        if self._has_shaken_hands:
            return
        if not self._has_sent_hello:
            self._outgoing.write(b"%s%s\n" % (TLS_HELLO, (self.server_hostname or "").encode()))
            self._has_sent_hello = True
        # Wait for the answer, so that plain text never goes to anything but a socket that the host secures.
        if self._incoming.pending < len(TLS_ACCEPTED) and not self._incoming._is_closed:
            raise SSLWantReadError(constants.SSL_ERROR_WANT_READ, "no data has arrived")
        if self._incoming.read(len(TLS_ACCEPTED)) != TLS_ACCEPTED:
            _refuse("TLS works only directly on a socket")
        self._has_shaken_hands = True

    def _receive(self, size: int) -> bytes:
        if not self._incoming.pending and not self._incoming.eof:
            raise SSLWantReadError(constants.SSL_ERROR_WANT_READ, "no data has arrived")
        return self._incoming.read(size)

    def write(self, data: Any) -> int:
        self.do_handshake()
        return self._outgoing.write(data)

    def pending(self) -> int:
        return self._incoming.pending

    def shutdown(self) -> None:
        """There is no closing message to exchange."""
