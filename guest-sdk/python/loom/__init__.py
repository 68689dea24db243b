"""Loom's Python SDK: durable flows as `async def` functions, and tools as plain ones.

A flow runs on an asyncio loop whose only events are the host's completions, so the log fixes the order
of everything and asyncio's own combinators replay. Retries, timeouts and limits belong to the host.
"""

from . import http
from ._combine import parallel, select, timeout
from ._exports import Flow, Tool, continue_as_new, flow
from ._failure import Failure, FailureKind
from ._operation import Operation
from ._record import decide, emit, execution_id, patched
from ._saga import Saga, saga
from ._surface import Surface, surface
from ._time import Duration
from ._tool import Attempt, tool
from ._waits import gate, receive, sleep, sleep_until
from ._work import Child, Retry, Step, child, step

__all__ = [
    "Attempt",
    "Child",
    "Duration",
    "Failure",
    "FailureKind",
    "Flow",
    "Operation",
    "Retry",
    "Saga",
    "Step",
    "Surface",
    "Tool",
    "child",
    "continue_as_new",
    "decide",
    "emit",
    "execution_id",
    "flow",
    "gate",
    "http",
    "parallel",
    "patched",
    "receive",
    "saga",
    "select",
    "sleep",
    "sleep_until",
    "step",
    "surface",
    "timeout",
    "tool",
]
