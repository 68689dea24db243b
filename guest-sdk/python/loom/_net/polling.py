"""The replacements for `select.select` and `select.poll`, on which `selectors` and asyncio are built."""

import errno
from collections.abc import Iterable
from select import POLLIN, POLLNVAL, POLLOUT, POLLPRI
from select import poll as _poll_files
from typing import Any

from .sockets import FIRST_DESCRIPTOR, endpoints, os_error
from .waiting import wait_until


def _descriptor(file: Any) -> int:
    descriptor: int = file if isinstance(file, int) else file.fileno()
    if descriptor < 0:
        raise ValueError(f"file descriptor cannot be a negative integer ({descriptor})")
    return descriptor


def _events(descriptor: int, wanted: int) -> int:
    if descriptor not in endpoints:
        return POLLNVAL
    if (connection := endpoints[descriptor].connection) is None:
        # Like Linux, report an unconnected socket as ready. Using it then gives the error.
        return wanted & (POLLIN | POLLOUT)
    return wanted & (POLLIN * connection.is_readable | POLLOUT * connection.is_writable)


class Poll:
    def __init__(self) -> None:
        self._wanted: dict[int, int] = {}

    def register(self, file: Any, events: int = POLLIN | POLLPRI | POLLOUT) -> None:
        self._wanted[_descriptor(file)] = events

    def modify(self, file: Any, events: int) -> None:
        if _descriptor(file) not in self._wanted:
            raise os_error(errno.ENOENT)
        self.register(file, events)

    def unregister(self, file: Any) -> None:
        del self._wanted[_descriptor(file)]

    def poll(self, timeout: float | None = None) -> list[tuple[int, int]]:
        """Waits for up to `timeout` milliseconds."""
        if any(descriptor < FIRST_DESCRIPTOR for descriptor in self._wanted):
            return self._poll_files(timeout)
        seconds = None if timeout is None or timeout < 0 else timeout / 1000
        known = [endpoints[descriptor] for descriptor in self._wanted if descriptor in endpoints]
        for endpoint in known:
            endpoint.has_waited |= seconds != 0
        connections = [endpoint.connection for endpoint in known if endpoint.connection]
        is_timer = seconds is not None
        if not wait_until(self._ready, connections, seconds, is_timer) and not is_timer:
            raise OSError(errno.EDEADLK, "nothing can end this wait, because no request is open")
        return self._ready()

    def _ready(self) -> list[tuple[int, int]]:
        events = [(descriptor, _events(descriptor, wanted)) for descriptor, wanted in self._wanted.items()]
        return [(descriptor, ready) for descriptor, ready in events if ready]

    def _poll_files(self, timeout: float | None) -> list[tuple[int, int]]:
        if max(self._wanted) >= FIRST_DESCRIPTOR:
            raise OSError(errno.ENOTSUP, "a component cannot wait for sockets and files in one call")
        native = _poll_files()
        for descriptor, wanted in self._wanted.items():
            native.register(descriptor, wanted)
        return native.poll(timeout)


def select(
    readers: Iterable[Any], writers: Iterable[Any], others: Iterable[Any], timeout: float | None = None
) -> tuple[list[Any], list[Any], list[Any]]:
    if timeout is not None and timeout < 0:
        raise ValueError("timeout must be non-negative")
    files = {POLLIN: list(readers), POLLOUT: list(writers)}
    poll = Poll()
    for event, group in files.items():
        for file in group:
            poll.register(file, poll._wanted.get(_descriptor(file), 0) | event)
    ready = dict(poll.poll(None if timeout is None else timeout * 1000))
    if POLLNVAL in ready.values():
        raise os_error(errno.EBADF)

    def ready_for(event: int) -> list[Any]:
        return [file for file in files[event] if ready.get(_descriptor(file), 0) & event]

    return ready_for(POLLIN), ready_for(POLLOUT), []
