"""Runs one task's function, sends its heartbeats, and hands its result to the reporter."""

import asyncio
import contextlib
import contextvars
import inspect
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeAlias

from .._connection import Connection, log
from .._errors import ApiError, Failure, LoomError, Unavailable, failure_fields
from .._values import encode
from .calls import post_once
from .reporter import Reporter
from .task import CURRENT_TASK, CompleteLater, Task, TaskCancelled

Handler: TypeAlias = Callable[[Any], Any]

# A task learns of a cancellation from a heartbeat, so heartbeats are at most this many seconds apart.
_LONGEST_HEARTBEAT_GAP = 5.0
# A task is lost after three gaps. One gap and a try of this many gaps leave time for another try.
_GAPS_PER_TRY = 1.5
_MAX_MESSAGE_LENGTH = 2000


@dataclass(frozen=True)
class _Outcome:
    """How a function ended. A future cannot carry every exception, so exceptions travel in this."""

    output: Any = None
    error: BaseException | None = None


class Attempt:
    def __init__(self, claimed: Mapping[str, Any], connection: Connection, reporter: Reporter) -> None:
        self.task = Task(claimed)
        self._connection = connection
        self._reporter = reporter
        self._heartbeat_gap = min(claimed["heartbeatMs"] / 3000, _LONGEST_HEARTBEAT_GAP)
        self._name = f"the step `{self.task.step}` of {self.task.execution_id}"
        self._coroutine: asyncio.Future[_Outcome] | None = None
        self._sent_progress = self.task._progress_fields
        self._needs_no_heartbeats = asyncio.Event()
        self._is_over = False

    async def run(self, handler: Handler, threads: Executor) -> None:
        CURRENT_TASK.set(self.task)
        heartbeats = asyncio.create_task(self._send_heartbeats())
        try:
            outcome = await self._call(handler, threads)
            if self._is_over:
                return
            if isinstance(outcome.error, CompleteLater):
                # A heartbeat that arrived later would shorten the time again.
                self._needs_no_heartbeats.set()
                await heartbeats
                await self._keep(outcome.error.keep_for)
            else:
                await self._report(outcome)
        finally:
            heartbeats.cancel()
            self._interrupt()

    def _interrupt(self) -> None:
        """Tells the function to stop. It does so only once, so that the function's cleanup can await."""
        if not self.task.is_cancelled:
            self.task._cancelled.set()
            if self._coroutine:
                self._coroutine.cancel()

    async def _call(self, handler: Handler, threads: Executor) -> _Outcome:
        if inspect.iscoroutinefunction(handler):
            outcome = _call_plainly(handler, self.task.input)
        else:
            loop = asyncio.get_running_loop()
            context = contextvars.copy_context()
            outcome = await loop.run_in_executor(
                threads, context.run, _call_plainly, handler, self.task.input
            )
        if not inspect.isawaitable(outcome.output):
            return outcome
        self._coroutine = asyncio.create_task(_await_output(outcome.output))
        if self.task.is_cancelled:
            self._coroutine.cancel()
        await asyncio.wait([self._coroutine])
        return _Outcome(error=TaskCancelled()) if self._coroutine.cancelled() else self._coroutine.result()

    async def _report(self, outcome: _Outcome) -> None:
        result: dict[str, Any] = {"output": outcome.output}
        if outcome.error is not None:
            # Only a later attempt reads the progress, and there is none after an output.
            result = {"error": failure_fields(self._failure_of(outcome.error)), **self._unsent_progress()}
        try:
            await self._send_result(result | self.task._usage_fields)
        except Exception as error:
            # The function has run, so its work may have taken effect.
            log.error("the result of %s cannot be reported: %s", self._name, error)
            message = f"the worker's result cannot be reported: {error}"[:_MAX_MESSAGE_LENGTH]
            with contextlib.suppress(ApiError):
                await self._send_result({"error": failure_fields(Failure.unknown("bad-result", message))})

    async def _send_result(self, result: dict[str, Any]) -> None:
        """Raises an exception if the result is not valid."""
        try:
            await self._reporter.report(encode({"attempt": self.task.attempt, **result}))
        except LoomError as error:
            if isinstance(error, ApiError) and error.status in (400, 413):
                raise
            if not (isinstance(error, ApiError) and error.status == 409 and error.is_repeat):
                log.warning("the result of %s was not accepted: %s", self._name, error)

    def _failure_of(self, error: BaseException) -> Failure:
        if isinstance(error, Failure):
            return error
        if isinstance(error, TaskCancelled):
            return Failure.unknown("cancelled", "the worker's function was stopped before it had finished")
        log.error("%s raised an exception", self._name, exc_info=error)
        return Failure.unknown("error", describe_exception(error))

    def _unsent_progress(self) -> dict[str, Any]:
        progress = self.task._progress_fields
        return {} if progress is self._sent_progress else progress

    async def _keep(self, keep_for: str) -> None:
        try:
            await self._reporter.retry(lambda: self._send_heartbeat({"keepFor": keep_for}))
        except LoomError as error:
            # With 409, the holder of the handle has already completed the task.
            if not (isinstance(error, ApiError) and error.status == 409):
                log.error("%s cannot be kept for later: %s", self._name, error)

    async def _send_heartbeats(self) -> None:
        pause = self._heartbeat_gap
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._needs_no_heartbeats.wait()
                    return
            pause = self._heartbeat_gap
            try:
                # A connection that hangs must not hold up the next heartbeat.
                async with asyncio.timeout(self._heartbeat_gap * _GAPS_PER_TRY):
                    is_cancelled = await self._send_heartbeat({})
            except TimeoutError:
                pause = 0
                continue
            except Unavailable:
                continue
            except LoomError as error:
                if not (isinstance(error, ApiError) and error.status == 409):
                    log.warning("a heartbeat of %s failed: %s", self._name, error)
                    continue
                self._is_over = True
                self._interrupt()
                return
            if is_cancelled:
                self._interrupt()

    async def _send_heartbeat(self, extra_fields: dict[str, Any]) -> bool:
        """Returns true if the task has been cancelled."""
        progress = self._unsent_progress()
        body = encode({"attempt": self.task.attempt, **progress, **extra_fields})
        try:
            response = await post_once(self._connection, "/v1/tasks/heartbeat", body)
        except ApiError as error:
            if not (progress and error.status in (400, 413)):
                raise
            log.error("the progress of %s was refused: %s", self._name, error)
            self._sent_progress = progress
            return await self._send_heartbeat(extra_fields)
        if progress:
            self._sent_progress = progress
        return bool(response["cancelled"])


def describe_exception(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:_MAX_MESSAGE_LENGTH]


def _call_plainly(handler: Handler, input: Any) -> _Outcome:
    try:
        return _Outcome(handler(input))
    except BaseException as error:
        return _Outcome(error=error)


async def _await_output(output: Any) -> _Outcome:
    try:
        return _Outcome(await output)
    except (asyncio.CancelledError, KeyboardInterrupt):
        raise
    except BaseException as error:
        return _Outcome(error=error)
