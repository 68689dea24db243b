"""Runs a flow's handlers, and wakes the tasks that wait in `loom.until`.

The loop consults the dispatcher only when no task can run. The dispatcher then wakes one task whose condition
holds. Only if there is none does it open an `accept`. So a flow that a request lets finish takes no further
request.
"""

import asyncio
import contextvars
import inspect
import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, cast

from . import _host, _json
from ._failure import Failure, load
from ._functions import TypedFunction
from ._outcomes import as_failure, reply

_request = contextvars.ContextVar[int | None]("request", default=None)
"""The handle of the request that a task serves. The tasks that a handler starts inherit it."""


def is_in_handler() -> bool:
    return _request.get() is not None


@dataclass(frozen=True)
class Handler:
    typed: TypedFunction
    payload_type: Any
    context: contextvars.Context
    """The context variables at the time of registration. Each request runs in a copy."""


class Dispatcher:
    """A flow gets its dispatcher when it first calls `loom.handle`, `until` or `finish_requests`."""

    def __init__(self, loop: asyncio.AbstractEventLoop, *, may_accept: bool) -> None:
        self.accept_handle: int | None = None
        """The handle of the open `accept`, if there is one."""
        self._loop = loop
        self._may_accept = may_accept
        self._handlers: dict[str, Handler] = {}
        self._conditions: dict[asyncio.Future[None], Callable[[], object]] = {}
        """Maps the future of each pending `until` to its condition, oldest first."""
        self._running: dict[int, asyncio.Task[None]] = {}
        """Maps the handle of each request that has no reply yet to its task, oldest first."""
        self._is_finishing = False
        self._stranded: set[int] = set()
        """The requests whose handlers were cancelled because nothing could wake them."""
        self._cancellations: dict[int, Failure] = {}
        """Maps each request whose handler `cancel_handlers` has cancelled to the failure that it gets."""

    def add_handler(self, name: str, handler: Handler) -> None:
        self._handlers[name] = handler

    async def wait_for(self, condition: Callable[[], object]) -> None:
        waiter: asyncio.Future[None] = self._loop.create_future()
        self._conditions[waiter] = condition
        try:
            await waiter
        finally:
            del self._conditions[waiter]

    def waiters(self) -> Collection[asyncio.Future[None]]:
        return [waiter for waiter in self._conditions if not waiter.done()]

    def request_of(self, task: asyncio.Task[Any]) -> int | None:
        """Returns the handle of the request that `task` serves, or `None` if the task is the flow's own."""
        context: contextvars.Context = cast(Any, task).get_context()
        return context.get(_request)

    def cancel_handlers(self, failure: Failure, *, excluding: Collection[int | None]) -> None:
        """Cancels the task of each running handler, and makes its request fail with `failure`."""
        for handle, task in self._running.items():
            if handle not in excluding:
                self._cancellations[handle] = failure
                task.cancel()

    def wake_one(self) -> bool:
        """Wakes the oldest `until` whose condition holds. Returns true if there was one.

        The task that wakes may make another condition false again, so the others must wait for their turn.
        """
        for waiter, condition in self._conditions.items():
            try:
                if not condition():
                    continue
                waiter.set_result(None)
            except BaseException as error:
                waiter.set_exception(error)
            return True
        return False

    def update_accept(self) -> None:
        """Opens or abandons the `accept`. An `until` needs one too, to learn of a cancellation."""
        is_needed = self._may_accept and bool(self._handlers or self._conditions)
        if is_needed and self.accept_handle is None:
            self.accept_handle = _host.requests.accept()
        elif not is_needed and self.accept_handle is not None:
            _host.concurrent.abandon(self.accept_handle)
            self.accept_handle = None

    def stop_accepting(self) -> None:
        self._may_accept = False
        self.update_accept()

    def start_handler(self, handle: int, text: str) -> None:
        request = json.loads(text)
        handler = self._handlers[request["name"]]
        serving = self._serve(handle, handler, request["name"], request["payload"])
        self._running[handle] = self._loop.create_task(serving, context=handler.context.copy())

    async def _serve(self, handle: int, handler: Handler, name: str, payload: object) -> None:
        _request.set(handle)
        outcome: str | Failure
        try:
            argument = load(payload, handler.payload_type, "invalid_input", f"the payload of `{name}`")
            function = handler.typed.function
            output = function(argument) if handler.typed.parameters else function()
            outcome = _json.encode(await output if inspect.isawaitable(output) else output)
        except BaseException as error:
            if handle in self._cancellations and isinstance(error, asyncio.CancelledError):
                outcome = self._cancellations[handle]
            elif handle in self._stranded and isinstance(error, asyncio.CancelledError):
                message = f"the flow ended while `{name}` was waiting for something that can no longer happen"
                outcome = Failure.permanent("flow_ended", message)
            else:
                outcome = as_failure(error, handler.typed.origin())
        del self._running[handle]
        reply(handle, outcome)

    async def finish_requests(self) -> None:
        """Like `finish`, but for a flow whose function is still running."""
        self.stop_accepting()
        self._is_finishing = True
        if self._running:
            await self.wait_for(lambda: not self._running)

    def finish(self) -> None:
        """Stops taking requests, and runs the loop until every running handler has replied."""
        self.stop_accepting()
        self._is_finishing = True
        if self._running:
            self._loop.run_until_complete(asyncio.wait(list(self._running.values())))

    def cancel_stranded_handler(self) -> bool:
        """Cancels the oldest handler if the flow is waiting for its handlers. Returns true if it did.

        The loop calls this when no handle is open, so nothing else could wake that handler.
        """
        if not self._is_finishing:
            return False
        for handle, task in self._running.items():
            if handle not in self._stranded:
                self._stranded.add(handle)
                return task.cancel()
        return False
