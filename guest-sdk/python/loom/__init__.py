"""Loom's Python SDK, for writing durable flows and the tools that they call.

A flow is an `async def` decorated with `@loom.flow`. A tool is a function decorated with `@loom.tool`. An
entity is a class decorated with `@loom.entity`, and a projection is one decorated with `@loom.projection`.

A flow runs on an asyncio event loop whose only events are completions from the host. The log records the
order of those completions, so asyncio's own combinators, such as `gather`, behave the same way on replay.
The host, not the SDK, implements retries, timeouts and limits.
"""

# ruff: noqa: E402
from . import _files, _net

# These must come first, because importing asyncio binds the functions and modules that they replace.
_files.install()
_net.install()

from . import http
from ._combinators import parallel, select, timeout
from ._declarations import Request, request
from ._entities import entity
from ._entities.handle import EntityHandle
from ._exports import Flow, Tool, continue_as_new, flow
from ._failure import Failure, FailureKind
from ._immediate import decide, emit, execution_id, patched, set_attributes
from ._invocations import Child, Retry, Step, child, step
from ._operation import Operation
from ._outgoing import Published, call, publish
from ._projections import Event, projection
from ._requests import finish_requests, handle, until
from ._saga import Saga, saga
from ._surface import Surface, surface
from ._time import Duration
from ._tool import Attempt, tool
from ._waits import gate, receive, sleep, sleep_until

__all__ = [
    "Attempt",
    "Child",
    "Duration",
    "EntityHandle",
    "Event",
    "Failure",
    "FailureKind",
    "Flow",
    "Operation",
    "Published",
    "Request",
    "Retry",
    "Saga",
    "Step",
    "Surface",
    "Tool",
    "call",
    "child",
    "continue_as_new",
    "decide",
    "emit",
    "entity",
    "execution_id",
    "finish_requests",
    "flow",
    "gate",
    "handle",
    "http",
    "parallel",
    "patched",
    "projection",
    "publish",
    "receive",
    "request",
    "saga",
    "select",
    "set_attributes",
    "sleep",
    "sleep_until",
    "step",
    "surface",
    "timeout",
    "tool",
    "until",
]
