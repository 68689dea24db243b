"""Runs a test's mocks, as a worker on the queue to which the test server sends mocked tools."""

import asyncio
import contextlib
import inspect
import sys
import threading
from collections import deque
from collections.abc import Awaitable, Iterator, Mapping
from typing import Any

from .._blocking import Client
from .._errors import Failure
from .._values import snapshot
from .._worker.attempt import Handler
from .._worker.worker import Worker

QUEUE = "mocks"
_CONCURRENCY = 256


class Mock:
    """A function that stands in for a tool. `calls` has the input of each call so far."""

    def __init__(self, function: Handler, errors: deque[Exception]) -> None:
        self.calls: list[Any] = []
        self._function = function
        self._errors = errors

    def __call__(self, input: Any) -> Any:
        self.calls.append(snapshot(input))
        with self._catching():
            output = self._function(input)
        return self._await(output) if inspect.isawaitable(output) else output

    async def _await(self, output: Awaitable[Any]) -> Any:
        with self._catching():
            return await output

    @contextlib.contextmanager
    def _catching(self) -> Iterator[None]:
        """Keeps any exception but a failure for the test, because it is probably a failed assertion."""
        try:
            yield
        except Failure:
            raise
        except Exception as error:
            # A mock may call a real tool's function, which raises the guest SDK's own `Failure`.
            sdk_failure: Any = getattr(sys.modules.get("loom"), "Failure", None)
            if sdk_failure and issubclass(type(error), sdk_failure):
                raise _from_sdk(error) from error
            self._errors.append(error)
            raise


def _from_sdk(error: Any) -> Failure:
    return Failure(error.code, error.message, kind=error.kind, data=error.data, retry_after=error.retry_after)


class MockWorker(Worker):
    """Runs on its own thread, so that mocks run while the test blocks."""

    def __init__(self, client: Client, mocks: Mapping[str, Mock]) -> None:
        super().__init__(QUEUE, client=client, concurrency=_CONCURRENCY)
        self._mocks = mocks
        self._loop = asyncio.new_event_loop()
        self._serving = self._loop.create_task(self.serve())
        self._thread = threading.Thread(target=self._run_loop, name="loom-mocks", daemon=True)
        self._thread.start()

    def _run_loop(self) -> None:
        with contextlib.suppress(asyncio.CancelledError), asyncio.Runner(loop_factory=lambda: self._loop):
            self._loop.run_until_complete(self._serving)

    def _handler_of(self, tool: str) -> Handler:
        def refuse(_: object) -> None:
            message = f"the tool `{tool}` has no mock; add one with `mock({tool!r}, function)`"
            raise Failure.permanent("no-mock", message)

        return self._mocks.get(tool, refuse)

    def abandon(self) -> None:
        """Stops at once. The server is about to be discarded, so nothing needs to drain."""
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._serving.cancel)
        self._thread.join()
