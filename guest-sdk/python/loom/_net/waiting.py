"""Blocks until a connection can be read or written. Every blocking call on a socket ends up here."""

import time
from collections.abc import Callable, Collection

from . import exchange
from .connection import Connection
from .errors import unsupported

NO_REQUEST = "this connection waits for data without having sent one, as SMTP and other protocols do"


def wait_until(
    is_done: Callable[[], object],
    connections: Collection[Connection],
    timeout: float | None,
    is_timer: bool = False,
) -> bool:
    """Advances `connections` until `is_done` holds. Returns false if it times out, or could never hold.

    `is_timer` says that the caller has other work to do after the timeout, as an event loop has.
    """
    deadline = None if timeout is None else time.monotonic() + timeout
    while True:
        for connection in connections:
            connection.advance()
        if is_done():
            return True
        remaining = None if deadline is None else deadline - time.monotonic()
        if remaining is not None and remaining <= 0:
            return False
        sources = [source for connection in connections for source in connection.sources()]
        # A queued request waits for another to end. None will end if the program is reading none of them.
        if not sources and not is_timer and any(connection.leave_queue() for connection in connections):
            continue
        if sources or remaining is not None:
            exchange.wait(sources, remaining)
        elif stuck := [connection for connection in connections if not connection.is_at_end]:
            for connection in stuck:
                connection.fail(unsupported(NO_REQUEST))
        else:
            return False
