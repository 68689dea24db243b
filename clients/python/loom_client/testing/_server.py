"""`TestServer`, which joins the server's process, the mocks and the clock."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import Any, Self

from .._blocking import Client
from .._client import AsyncClient
from .._connection import Settings
from .._errors import LoomError
from .._transport import AsyncTransport, BlockingTransport, run_blocking
from .._values import Duration, Time, encode, seconds, span, timestamp
from .._worker.attempt import Handler
from ._mocks import QUEUE, Mock, MockWorker
from ._process import ServerProcess
from ._skipping import CLOCK_PATH, SharedState, SkippingConnection

# A test server never restarts, so there is little point in waiting for it.
_RETRY_FOR = 5
# A long skip runs every timer on the way.
_LONGEST_SKIP = 600


class TestServer:
    """A server for one project, with its data in memory. It starts when you first use it.

    `manifest` is the project's `loom.toml` or its folder. Tools that have effects never run, so give each a
    `mock`. While a test waits for a result or a reply, the clock skips to the next timer, unless `skip_time`
    is false. Such a wait gives up after `timeout` of real time, unless it has its own.
    """

    # Without this, pytest would take the class for a group of tests.
    __test__ = False

    def __init__(
        self,
        manifest: str | os.PathLike[str] = "loom.toml",
        *,
        start_time: Time | None = None,
        skip_time: bool = True,
        timeout: Duration = 60,
    ) -> None:
        path = os.path.abspath(manifest)
        self._arguments = [os.path.join(path, "loom.toml") if os.path.isdir(path) else path]
        if start_time is not None:
            self._arguments.append(f"--start-time={timestamp(start_time)}")
        self._shared = SharedState(skip_time, seconds(timeout))
        self._mocks: dict[str, Mock] = {}
        self._mockable: set[str] = set()
        self._client: Client | None = None
        self._cleanup = ExitStack()
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def mock(self, tool: str, function: Handler) -> Mock:
        """Runs `function`, which is plain or async, in place of `tool`. It replaces any earlier mock.

        Raise `Failure` from the function to fail the step. Any other exception is raised in the test.
        """
        if not callable(function):
            raise TypeError(f"the mock of `{tool}` must be a function, but it is {function!r}")
        if self._client and tool not in self._mockable:
            raise LoomError(
                f"the running server does not send the tool `{tool}` to a mock; "
                "check its name, and mock it before you first use the server"
            )
        self._mocks[tool] = Mock(function, self._shared.mock_errors)
        return self._mocks[tool]

    @property
    def client(self) -> Client:
        """The blocking client. Give it to a `Worker` too, to test the worker's real functions."""
        if self._is_closed:
            raise LoomError("this test server has been closed")
        if self._client is None:
            self._client = self._start()
        return self._client

    def async_client(self) -> AsyncClient:
        """Returns a new client for asyncio. Close it with `async with`."""
        connection = self.client._connection
        return AsyncClient._over(connection.with_transport(AsyncTransport(connection.settings.url)))

    @property
    def url(self) -> str:
        return self.client._connection.settings.url

    @property
    def token(self) -> str:
        return self.client._connection.settings.token

    def now(self) -> datetime:
        """Returns the time on the server's clock."""
        return datetime.fromtimestamp(self._call_clock({})["now"] / 1000, UTC)

    def advance(self, duration: Duration) -> None:
        """Moves the clock forward, and runs everything that falls due on the way, in order."""
        self._call_clock({"advance": span(duration)})
        self._shared.raise_mock_error()

    @contextmanager
    def real_time(self) -> Iterator[None]:
        """Inside this block, a wait for a result or a reply does not skip time."""
        skipped_time = self._shared.skips_time
        self._shared.skips_time = False
        try:
            yield
        finally:
            self._shared.skips_time = skipped_time

    def close(self) -> None:
        """Stops the server. If a mock raised an exception that the test has not seen, this raises it."""
        self._is_closed = True
        self._cleanup.close()
        self._shared.raise_mock_error()

    def _call_clock(self, body: dict[str, Any]) -> Any:
        # A retry could move the clock twice.
        return run_blocking(
            self.client._connection.try_once(CLOCK_PATH, body=encode(body), wait=_LONGEST_SKIP)
        )

    def _start(self) -> Client:
        process = ServerProcess([*self._arguments, *(f"--mock={tool}" for tool in self._mocks)])
        self._cleanup.callback(process.stop)
        settings = Settings.resolve(process.url, process.token, None, _RETRY_FOR)
        connection = SkippingConnection(settings, BlockingTransport(settings.url), self._shared)
        client = self._cleanup.enter_context(Client._over(connection))
        workers = run_blocking(connection.get("/v1/interfaces"))["workers"]
        self._mockable = {worker["tool"] for worker in workers if worker["queue"] == QUEUE}
        if self._mockable:
            self._cleanup.callback(MockWorker(client, self._mocks).abandon)
        return client
