"""Requests to executions and entities, and the wait for their replies."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from ._connection import Connection, Progress
from ._errors import RequestFailed, WaitTimeout, repeatable_with
from ._values import Duration, encode, fields, new_id, segment, snapshot, span

# The server refuses a request that does not wait at all. This is in seconds.
_SHORTEST_WAIT = 0.001
_UNFINISHED = {"expired": Progress.NOT_BEGUN, "running": Progress.UNDER_WAY}


async def await_reply(
    connection: Connection, id: str, send: Callable[[float], Awaitable[Any]], timeout: Duration | None
) -> Any:
    """Returns the output of the request `id`.

    `send` makes one try with the given wait, and returns the server's reply. Every try has the same id, so
    the handler runs at most once.
    """
    reply: Any = None

    async def ask(wait: float) -> Progress:
        nonlocal reply
        reply = await send(max(wait, _SHORTEST_WAIT))
        return _UNFINISHED.get(reply["status"], Progress.DONE)

    if not await connection.poll(ask, connection.deadline(timeout)):
        fate = "had not begun in time" if reply["status"] == "expired" else "is still running"
        raise WaitTimeout(f"the request {fate}; to wait for it again, repeat it with the id {id!r}", id)
    if reply["status"] == "failed":
        raise RequestFailed(id, reply["error"])
    return reply.get("output")


async def post_request(
    connection: Connection, path: str, body: Mapping[str, Any], id: str | None, timeout: Duration | None
) -> Any:
    request_id = new_id() if id is None else id
    # The caller may change its payload between two tries.
    body = snapshot({**body, "requestId": request_id})

    def send(wait: float) -> Awaitable[Any]:
        return connection.try_once(path, body=encode({**body, "wait": span(wait)}), wait=wait)

    with repeatable_with(request_id):
        return await await_reply(connection, request_id, send, timeout)


class AsyncEntity:
    """One key of an entity. The first request creates it."""

    def __init__(self, connection: Connection, name: str, key: str) -> None:
        self._connection = connection
        self._path = f"/v1/entities/{segment(name)}/{segment(key)}"
        self.name = name
        self.key = key

    async def request(
        self, name: str, payload: object = None, *, id: str | None = None, timeout: Duration | None = None
    ) -> Any:
        """Calls a handler or a query, and returns its output. Raises `RequestFailed` if it fails.

        A request with an `id` that the entity has seen gets the first reply.
        """
        body = fields(payload=payload, tenant=self._connection.settings.tenant)
        return await post_request(self._connection, f"{self._path}/{segment(name)}", body, id, timeout)
