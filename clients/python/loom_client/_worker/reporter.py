"""Sends results to the server. The results that arrive during one call go together in the next."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from .._connection import Connection, Deadline
from .._errors import ApiError, LoomError, Unavailable
from .calls import post_once

_MAX_BATCH_RESULTS = 1000
# A server takes a body of this size, however low its payload limit is. A larger result goes alone.
_MAX_BATCH_BYTES = 60 * 1024
_STATUS_OF_CODE = {"invalid": 400, "forbidden": 403, "not-found": 404, "conflict": 409, "too-large": 413}


@dataclass(frozen=True)
class _Pending:
    result: bytes
    done: asyncio.Future[LoomError | None]


class Reporter:
    def __init__(self, connection: Connection, stopping: asyncio.Event) -> None:
        self._connection = connection
        self._stopping = stopping
        self._queue: deque[_Pending] = deque()
        self._has_results = asyncio.Event()

    async def report(self, result: bytes) -> None:
        """Returns once the server has stored `result`."""
        await self.retry(lambda: self._try(result))

    async def retry(self, send: Callable[[], Awaitable[object]]) -> None:
        """Calls `send`, which tells the server how a function ended, until it gets through.

        The work behind a result cannot be done again, so this retries for as long as the worker runs. Once
        the worker is stopping, it retries only for the client's `retry_for`.
        """
        while True:
            was_stopping = self._stopping.is_set()
            # A short round lets the next round notice that the worker is stopping.
            deadline = None if was_stopping else Deadline(10)
            try:
                await self._connection.retry(send, deadline)
                return
            except Unavailable:
                if was_stopping:
                    raise

    async def _try(self, result: bytes) -> None:
        pending = _Pending(result, asyncio.get_running_loop().create_future())
        self._queue.append(pending)
        self._has_results.set()
        if error := await pending.done:
            raise error

    async def run(self) -> None:
        while True:
            await self._has_results.wait()
            self._has_results.clear()
            while self._queue:
                await self._send(self._take_batch())

    def _take_batch(self) -> list[_Pending]:
        batch = [self._queue.popleft()]
        size = len(batch[0].result)
        while self._queue and len(batch) < _MAX_BATCH_RESULTS:
            size += len(self._queue[0].result) + 1
            if size > _MAX_BATCH_BYTES:
                break
            batch.append(self._queue.popleft())
        return batch

    async def _send(self, batch: list[_Pending]) -> None:
        body = b'{"results":[' + b",".join(pending.result for pending in batch) + b"]}"
        errors: list[LoomError | None]
        try:
            response = await post_once(self._connection, "/v1/tasks/complete-many", body)
            errors = [_error_of(result.get("error")) for result in response["results"]]
        except LoomError as error:
            if isinstance(error, ApiError) and error.status in (400, 413) and len(batch) > 1:
                # One bad result must not fail the others.
                for pending in batch:
                    await self._send([pending])
                return
            errors = [error] * len(batch)
        for pending, outcome in zip(batch, errors, strict=True):
            if not pending.done.cancelled():
                pending.done.set_result(outcome)


def _error_of(error: dict[str, str] | None) -> LoomError | None:
    if error is None:
        return None
    if error["code"] in ("unavailable", "too-many"):
        return Unavailable(error["message"])
    return ApiError(_STATUS_OF_CODE.get(error["code"], 500), error["code"], error["message"])
