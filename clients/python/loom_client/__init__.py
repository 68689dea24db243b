"""Calls a Loom server from Python, and runs tools for it in a worker.

`Client` is for blocking code and `AsyncClient` is for asyncio. They have the same methods, and both retry
safely. `Worker` runs tools in this process. `loom_client.testing` starts a server for unit tests.
"""

from ._blocking import Client, Entity, Execution, Schedules
from ._client import AsyncClient
from ._errors import (
    ApiError,
    ExecutionFailed,
    Failure,
    LoomError,
    RemoteFailure,
    RequestFailed,
    Unavailable,
    Unconfirmed,
    WaitTimeout,
)
from ._execution import AsyncExecution
from ._requests import AsyncEntity
from ._schedules import AsyncSchedules
from ._types import (
    Event,
    ExecutionState,
    ExecutionSummary,
    Filters,
    Message,
    Request,
    Schedule,
    ScheduleOptions,
    StartOptions,
    ToolProgress,
    Waiting,
)
from ._values import Duration, Time
from ._worker.task import CompleteLater, Task, TaskCancelled, current_task
from ._worker.worker import Worker

__all__ = [
    "ApiError",
    "AsyncClient",
    "AsyncEntity",
    "AsyncExecution",
    "AsyncSchedules",
    "Client",
    "CompleteLater",
    "Duration",
    "Entity",
    "Event",
    "Execution",
    "ExecutionFailed",
    "ExecutionState",
    "ExecutionSummary",
    "Failure",
    "Filters",
    "LoomError",
    "Message",
    "RemoteFailure",
    "Request",
    "RequestFailed",
    "Schedule",
    "ScheduleOptions",
    "Schedules",
    "StartOptions",
    "Task",
    "TaskCancelled",
    "Time",
    "ToolProgress",
    "Unavailable",
    "Unconfirmed",
    "WaitTimeout",
    "Waiting",
    "Worker",
    "current_task",
]
