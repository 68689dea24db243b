"""Name lookups that resolve nothing. A name stays a name, because the host resolves it for each request."""

import _socket
from typing import Any, NoReturn

from .errors import require_network

_SERVICE_PORTS = {"http": 80, "https": 443}


def host_text(host: str | bytes | bytearray) -> str:
    if not isinstance(host, str):
        return host.decode("ascii")
    return host if host.isascii() else host.encode("idna").decode()


def getaddrinfo(
    host: str | bytes | None,
    port: str | bytes | int | None,
    family: int = 0,
    type: int = 0,
    proto: int = 0,
    flags: int = 0,
) -> list[tuple[Any, ...]]:
    require_network()
    name = host_text(host or "localhost")
    if flags & _socket.AI_NUMERICHOST and not _is_address(name):
        refuse_lookup(name)
    number = _port_number(port)
    kind = type or _socket.SOCK_STREAM
    if ":" in name:
        return [(_socket.AF_INET6, kind, proto or _socket.IPPROTO_TCP, "", (name, number, 0, 0))]
    return [(family or _socket.AF_INET, kind, proto or _socket.IPPROTO_TCP, "", (name, number))]


def _port_number(port: str | bytes | int | None) -> int:
    service = port.decode() if isinstance(port, bytes) else str(port or 0)
    if service.isdigit():
        return int(service)
    if service not in _SERVICE_PORTS:
        raise _socket.gaierror(_socket.EAI_SERVICE, f"the service {service!r} is not known")
    return _SERVICE_PORTS[service]


def getnameinfo(address: tuple[Any, ...], flags: int) -> tuple[str, str]:
    if flags & _socket.NI_NAMEREQD:
        refuse_lookup(address[0])
    return address[0], str(address[1])


def gethostbyname(host: str) -> str:
    return host if _is_address(host) else refuse_lookup(host)


def refuse_lookup(host: str) -> NoReturn:
    message = f"a component cannot look up {host}; the host resolves names when it sends a request"
    raise _socket.gaierror(_socket.EAI_FAIL, message)


def _is_address(host: str) -> bool:
    try:
        _socket.inet_pton(_socket.AF_INET6 if ":" in host else _socket.AF_INET, host)
    except OSError:
        return False
    return True
