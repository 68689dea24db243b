"""Calls a Loom server from Python, and runs tools for it in a worker.

`Client` is for blocking code and `AsyncClient` is for asyncio. They have the same methods, and both retry
safely. `Worker` runs tools in this process. `loom_client.testing` starts a server for unit tests.
"""

from ._blocking import Client, Entity, Execution, Projections, Schedules, Tenants, Views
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
from ._projections import AsyncProjections
from ._requests import AsyncEntity
from ._schedules import AsyncSchedules
from ._tenants import AsyncTenants
from ._types import (
    ApprovalLink,
    Budget,
    Conditions,
    Event,
    ExecutionState,
    ExecutionStatus,
    ExecutionSummary,
    Filters,
    Message,
    ProjectionInfo,
    Request,
    Row,
    RowPage,
    Schedule,
    ScheduleOptions,
    ScopedAction,
    ScopedToken,
    StartOptions,
    Tenant,
    ToolProgress,
    Totals,
    TranscriptMessage,
    ViewFrame,
    ViewInfo,
    Waiting,
)
from ._values import Duration, Time
from ._views import AsyncViews
from ._worker.task import CompleteLater, Task, TaskCancelled, current_task
from ._worker.worker import Worker

__all__ = [
    "ApiError",
    "ApprovalLink",
    "AsyncClient",
    "AsyncEntity",
    "AsyncExecution",
    "AsyncProjections",
    "AsyncSchedules",
    "AsyncTenants",
    "AsyncViews",
    "Budget",
    "Client",
    "CompleteLater",
    "Conditions",
    "Duration",
    "Entity",
    "Event",
    "Execution",
    "ExecutionFailed",
    "ExecutionState",
    "ExecutionStatus",
    "ExecutionSummary",
    "Failure",
    "Filters",
    "LoomError",
    "Message",
    "ProjectionInfo",
    "Projections",
    "RemoteFailure",
    "Request",
    "RequestFailed",
    "Row",
    "RowPage",
    "Schedule",
    "ScheduleOptions",
    "Schedules",
    "ScopedAction",
    "ScopedToken",
    "StartOptions",
    "Task",
    "TaskCancelled",
    "Tenant",
    "Tenants",
    "Time",
    "ToolProgress",
    "Totals",
    "TranscriptMessage",
    "Unavailable",
    "Unconfirmed",
    "ViewFrame",
    "ViewInfo",
    "Views",
    "WaitTimeout",
    "Waiting",
    "Worker",
    "current_task",
]
