"""Claims a queue's tasks for as long as there is room for them, and drains when told to stop."""

import asyncio
import contextlib
import math
import signal
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeVar

from .._blocking import Client
from .._client import DEFAULT_RETRY_FOR, AsyncClient
from .._connection import Backoff, Connection, Settings, log
from .._errors import ApiError, Failure, LoomError, Unavailable
from .._transport import AsyncTransport
from .._values import encode, fields, new_id, span
from .attempt import Attempt, Handler
from .calls import post_once
from .reporter import Reporter

Function = TypeVar("Function", bound=Handler)

# A stopping worker waits for the response to its claim, because the server may be handing it a task at that
# moment. So a claim waits only for this many seconds.
_CLAIM_WAIT = 2.0
_MAX_CLAIM = 1000


class Worker:
    """Runs the tools whose manifest entries have `worker = QUEUE`.

    `tools` maps each tool's name to a function, which takes the tool's input and returns its output. An async
    function runs on the event loop, and a plain function runs on a thread. At most `concurrency` run at once.

    The worker connects with the settings of `client`, or else with `LOOM_SERVER` and `LOOM_TOKEN`.
    """

    def __init__(
        self,
        queue: str,
        tools: Mapping[str, Handler] | None = None,
        *,
        client: Client | AsyncClient | None = None,
        concurrency: int = 16,
    ) -> None:
        if concurrency < 1:
            raise ValueError(f"`concurrency` must be at least 1, but it is {concurrency}")
        self._queue = queue
        self._client = client
        self._concurrency = concurrency
        self._tools: dict[str, Handler] = {}
        for name, function in (tools or {}).items():
            self.tool(name)(function)
        self._should_stop = False
        self._wake_to_stop: Callable[[], object] | None = None

    def tool(self, name: str) -> Callable[[Function], Function]:
        """Returns a decorator that makes a function the tool `name`."""
        if not isinstance(name, str):
            raise TypeError('give the name of the tool, as in `@worker.tool("render")`')

        def register(function: Function) -> Function:
            if not callable(function):
                raise TypeError(f"the tool `{name}` must be a function, but it is {function!r}")
            if name in self._tools:
                raise ValueError(f"this worker already has a tool `{name}`")
            self._tools[name] = function
            return function

        return register

    def run(self) -> None:
        """Works until SIGTERM, SIGINT or `stop`, and then drains.

        A second signal ends the process at once.
        """
        asyncio.run(self._serve_until_signal())

    async def _serve_until_signal(self) -> None:
        loop = asyncio.get_running_loop()
        signals = (signal.SIGTERM, signal.SIGINT)

        def drain() -> None:
            for number in signals:
                loop.remove_signal_handler(number)
                signal.signal(number, signal.SIG_DFL)
            log.warning("finishing the running tasks; a second signal ends this process at once")
            self.stop()

        earlier = {number: signal.getsignal(number) for number in signals}
        if threading.current_thread() is not threading.main_thread():
            return await self.serve()
        # An event loop on Windows cannot handle signals.
        with contextlib.suppress(NotImplementedError):
            for number in signals:
                loop.add_signal_handler(number, drain)
        try:
            return await self.serve()
        finally:
            for number, handler in earlier.items():
                with contextlib.suppress(NotImplementedError):
                    loop.remove_signal_handler(number)
                signal.signal(number, handler or signal.SIG_DFL)

    def stop(self) -> None:
        """Makes the worker drain: it claims no more tasks, and finishes those it has.

        Any thread may call this.
        """
        self._should_stop = True
        if wake := self._wake_to_stop:
            # The event loop may have just closed.
            with contextlib.suppress(RuntimeError):
                wake()

    async def serve(self) -> None:
        """Works on the running event loop until `stop`, and then drains. It leaves signals to the caller.

        Cancelling this call abandons the running tasks, which then miss their heartbeats.
        """
        if self._wake_to_stop:
            raise RuntimeError("this worker is already running")
        connection = self._connect()
        stopping = asyncio.Event()
        loop = asyncio.get_running_loop()
        self._wake_to_stop = lambda: loop.call_soon_threadsafe(stopping.set)
        if self._should_stop:
            stopping.set()
        threads = ThreadPoolExecutor(self._concurrency, thread_name_prefix="loom-worker")
        try:
            await self._work(connection, threads, stopping)
        finally:
            self._wake_to_stop = None
            threads.shutdown(wait=False, cancel_futures=True)
            await connection.transport.close()

    def _connect(self) -> Connection:
        if self._client is None:
            settings = Settings.resolve(None, None, None, DEFAULT_RETRY_FOR)
            return Connection(settings, AsyncTransport(settings.url))
        shared = self._client._connection
        return shared.with_transport(AsyncTransport(shared.settings.url))

    async def _work(self, connection: Connection, threads: Executor, stopping: asyncio.Event) -> None:
        reporter = Reporter(connection, stopping)
        running: set[asyncio.Task[None]] = set()
        refusal = None
        async with asyncio.TaskGroup() as group:
            reporting = group.create_task(reporter.run())
            while not stopping.is_set():
                running = {task for task in running if not task.done()}
                if len(running) == self._concurrency:
                    await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                    continue
                try:
                    tasks = await self._claim(connection, self._concurrency - len(running), stopping)
                except LoomError as error:
                    refusal = error
                    stopping.set()
                    break
                for claimed in tasks:
                    attempt = Attempt(claimed, connection, reporter)
                    running.add(group.create_task(attempt.run(self._handler_of(attempt.task.tool), threads)))
            if running:
                await asyncio.wait(running)
            reporting.cancel()
        if refusal:
            raise refusal

    def _handler_of(self, tool: str) -> Handler:
        def refuse(_: object) -> None:
            # Nothing has run, and a worker with newer code may have the tool.
            message = f"a worker on the queue `{self._queue}` has no function for the tool `{tool}`"
            log.error("%s", message)
            raise Failure.transient("no-handler", message)

        return self._tools.get(tool, refuse)

    async def _claim(self, connection: Connection, room: int, stopping: asyncio.Event) -> list[Any]:
        """Makes one claim. Every try has the claim's id, so a try recovers the tasks of a lost response."""
        claim = fields(queue=self._queue, claim_id=new_id())

        async def try_claim(limit: int, wait: float) -> list[Any]:
            body = encode({**claim, "limit": limit, "wait": span(wait)})
            return list((await post_once(connection, "/v1/tasks/claim-many", body, wait))["tasks"])

        backoff = Backoff(connection.transport, math.inf)
        while not stopping.is_set():
            try:
                return await try_claim(min(room, _MAX_CLAIM), _CLAIM_WAIT)
            except Unavailable as error:
                await backoff.pause(error)
            except ApiError as error:
                if error.status not in (404, 500):
                    raise
                # The worker may have started before its project was deployed.
                await backoff.pause(Unavailable(error.message, may_have_arrived=error.status == 500))
        if backoff.may_have_arrived:
            try:
                return await connection.retry(lambda: try_claim(0, 0))
            except LoomError as error:
                log.warning(
                    "a claim's response was lost, and any task in it will miss its heartbeat: %s", error
                )
        return []
