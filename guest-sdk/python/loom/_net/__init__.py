"""Lets HTTP libraries that are written for sockets use the host's egress broker.

A component has no sockets. This package replaces the C modules under the standard library: `_socket`, `_ssl`
and `select`. The standard library's `socket`, `ssl`, `selectors` and `asyncio` run unchanged on top of them.

A connected socket leads to a `Connection`, which plays the server. It parses the HTTP/1.1 requests that the
library writes, sends each through `wasi:http` as an `Exchange`, and writes the response back as HTTP/1.1.
The host resolves names, opens connections and does the TLS.

Nothing here runs in the background. Data moves only while the program reads, writes or polls a socket.
"""

import sys


def install() -> None:
    """Replaces the C modules. It does nothing outside a component."""
    if sys.platform == "wasi":
        _replace_modules()


def _replace_modules() -> None:
    if imported := {"socket", "selectors", "asyncio"} & sys.modules.keys():
        raise ImportError(f"`loom` must be imported before {sorted(imported)}")

    import _socket
    import select

    from . import names, polling, sockets, tls

    vars(_socket).update(
        socket=sockets.Socket,
        SocketType=sockets.Socket,
        dup=sockets.duplicate,
        close=sockets.close,
        getaddrinfo=names.getaddrinfo,
        getnameinfo=names.getnameinfo,
        gethostbyname=names.gethostbyname,
        gethostbyname_ex=names.refuse_lookup,
        gethostbyaddr=names.refuse_lookup,
    )
    # `selectors` stores `select` in a class, where a plain function would become a method.
    vars(select).update(select=staticmethod(polling.select), poll=polling.Poll)
    sys.modules["_ssl"] = tls

    from . import loop

    loop.make_default()
