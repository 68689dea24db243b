"""The wait for an execution's result."""

from collections.abc import Awaitable, Callable
from typing import Any

from ._connection import Connection, Progress
from ._errors import ApiError, ExecutionFailed, WaitTimeout
from ._types import ENDED
from ._values import Duration, segment, span


def read_progress(connection: Connection, id: str, wait: float) -> Awaitable[Any]:
    query = {"wait": span(wait)}
    return connection.try_once(f"/v1/executions/{segment(id)}/result", query=query, wait=wait)


async def await_result(
    connection: Connection, read: Callable[[float], Awaitable[Any]], timeout: Duration | None
) -> Any:
    """Returns an execution's output. `read` makes one try with the given wait, and returns the progress."""
    progress: Any = None

    async def ask(wait: float) -> Progress:
        nonlocal progress
        progress = await read(wait)
        return Progress.DONE if progress["status"] in ENDED else Progress.UNDER_WAY

    has_ended = await connection.poll(ask, connection.deadline(timeout))
    id = progress["executionId"]
    if not has_ended:
        waits = ", ".join(f"{wait['reason']} `{wait['on']}`" for wait in progress.get("waiting", []))
        raise WaitTimeout(
            f"{id} is still {progress['status']}" + (f", and waits on: {waits}" if waits else ""), id
        )
    if progress.get("withheld"):
        raise ApiError(
            403,
            "forbidden",
            f"{id} is {progress['status']}, but this token needs the action `read` to see its result",
        )
    if progress["status"] != "completed":
        raise ExecutionFailed(id, progress["error"])
    return progress.get("output")
