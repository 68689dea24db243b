"""What a tool's function knows about its task, and what it can say about it."""

import threading
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from .._values import Duration, fields, seconds, snapshot, span


class TaskCancelled(BaseException):
    """Stops a plain function whose task was cancelled. `except Exception` does not catch it."""


class CompleteLater(BaseException):
    """Raise this to leave the task open for up to `keep_for`, with no heartbeats.

    Whoever has the task's `attempt` then calls `complete_task` or `fail_task` on a client.
    """

    def __init__(self, keep_for: Duration) -> None:
        super().__init__(keep_for)
        self.keep_for = span(keep_for)


class Task:
    """One attempt at a step. Get it with `current_task()`."""

    def __init__(self, claimed: Mapping[str, Any]) -> None:
        self.attempt: str = claimed["attempt"]
        """The handle by which a client can complete this task."""
        self.tool: str = claimed["tool"]
        self.input: Any = claimed.get("input")
        self.execution_id: str = claimed["executionId"]
        self.flow: str = claimed["flow"]
        self.step: str = claimed["step"]
        self.number: int = claimed["number"]
        """The attempt's number, from 1."""
        self.idempotency_key: str = claimed["idempotencyKey"]
        """Every attempt at the step has this key."""
        self.traceparent: str = claimed["traceparent"]
        self.progress: Any = claimed.get("progress")
        """The latest progress that an earlier attempt reported, or `None`."""
        self._cancelled = threading.Event()
        # Each of these holds fields of a request. A thread replaces it whole, so it needs no lock.
        self._progress_fields: dict[str, Any] = {}
        self._usage_fields: dict[str, Any] = {}

    def report_progress(self, progress: object) -> None:
        """Records how far the work has got. The next heartbeat stores it, for the step's next attempt."""
        self._progress_fields = {"progress": snapshot(progress)}

    def report_usage(self, *, tokens: int | None = None, cost_usd: float | None = None) -> None:
        """Records what this attempt has used in total, for budgets."""
        self._usage_fields = {"usage": snapshot(fields(tokens=tokens, cost_usd=cost_usd))}

    @property
    def is_cancelled(self) -> bool:
        """True if the function should stop: the step was cancelled, or the attempt is over."""
        return self._cancelled.is_set()

    def raise_if_cancelled(self) -> None:
        """Raises `TaskCancelled` if the function should stop."""
        if self.is_cancelled:
            raise TaskCancelled

    def sleep(self, duration: Duration) -> None:
        """Blocks like `time.sleep`, but raises `TaskCancelled` as soon as the function should stop."""
        self._cancelled.wait(seconds(duration))
        self.raise_if_cancelled()


CURRENT_TASK: ContextVar[Task] = ContextVar("loom_client.task")


def current_task() -> Task:
    """Returns the task that the calling function is running for."""
    try:
        return CURRENT_TASK.get()
    except LookupError:
        raise RuntimeError("`current_task` works only in a function that a worker has called") from None
