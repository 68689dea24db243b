"""Skips time while a test waits for a result or a reply.

The clock may jump only if the wait cannot end without a jump. So before each jump, the waiter lets the server
finish all that is due, and asks once more. A task's result could arrive after that question and end the wait.
The waiter therefore jumps only if no result has been sent since it began, and holds results back meanwhile.
"""

import contextlib
import threading
from collections import deque
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._connection import Ask, Connection, Deadline, Progress, Settings
from .._transport import Transport
from .._values import Duration

CLOCK_PATH = "/v1/test/clock"

# These times are in seconds.
_SHORT_WAIT = 0.05
# A request that cannot begin within this time is taken to be held up by a timer.
_WAIT_TO_BEGIN = 1.0
_LOCK_RETRY = 0.001


@dataclass
class SharedState:
    """What all the connections to one test server share, on whichever threads they run."""

    skips_time: bool
    default_timeout: Duration
    mock_errors: deque[Exception] = field(default_factory=deque)
    # This is held while a task's result is sent, and while the clock jumps.
    lock: threading.Lock = field(default_factory=threading.Lock)
    results_sent: int = 0

    def raise_mock_error(self) -> None:
        if self.mock_errors:
            raise self.mock_errors.popleft()


class SkippingConnection(Connection):
    def __init__(self, settings: Settings, transport: Transport, shared: SharedState) -> None:
        super().__init__(settings, transport)
        self._shared = shared

    def with_transport(self, transport: Transport) -> Connection:
        return SkippingConnection(self.settings, transport, self._shared)

    def deadline(self, timeout: Duration | None) -> Deadline:
        return Deadline(self._shared.default_timeout if timeout is None else timeout)

    async def try_once(
        self, path: str, *, query: Mapping[str, Any] | None = None, body: bytes | None = None, wait: float = 0
    ) -> Any:
        if not path.startswith("/v1/tasks/complete"):
            return await super().try_once(path, query=query, body=body, wait=wait)
        async with self._locked():
            try:
                return await super().try_once(path, query=query, body=body, wait=wait)
            finally:
                self._shared.results_sent += 1

    async def _poll(self, ask: Ask, deadline: Deadline) -> bool:
        async def check(wait: float) -> Progress:
            progress = await self.retry(lambda: ask(wait), deadline)
            self._shared.raise_mock_error()
            return progress

        progress = await check(_SHORT_WAIT)
        while progress is not Progress.DONE and not deadline.has_passed():
            results_sent = self._shared.results_sent
            if self._shared.skips_time:
                await self.post(CLOCK_PATH, {"advance": "0s"})
            earlier = progress
            progress = await check(_WAIT_TO_BEGIN if earlier is Progress.NOT_BEGUN else 0)
            if progress is earlier and not await self._jump_unless_changed(results_sent):
                progress = await check(_SHORT_WAIT)
        return progress is Progress.DONE

    async def _jump_unless_changed(self, results_sent: int) -> bool:
        """Returns true if the clock has moved to the next timer."""
        async with self._locked():
            if not self._shared.skips_time or self._shared.results_sent != results_sent:
                return False
            return bool((await self.post(CLOCK_PATH, {"next": True}))["moved"])

    @contextlib.asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        # The holder may be on this event loop, so the wait for the lock must not block the thread.
        while not self._shared.lock.acquire(blocking=False):
            await self.transport.sleep(_LOCK_RETRY)
        try:
            yield
        finally:
            self._shared.lock.release()
