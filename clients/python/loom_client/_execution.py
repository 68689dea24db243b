"""The handle of one execution."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from . import _gates
from ._connection import Connection, Deadline
from ._errors import ApiError, LoomError, WaitTimeout, repeatable_with
from ._requests import post_request
from ._results import await_result, read_progress
from ._streams import follow
from ._types import (
    ApprovalLink,
    Event,
    ExecutionState,
    ExecutionStatus,
    Status,
    ToolProgress,
    TranscriptMessage,
    Waiting,
)
from ._values import Duration, fields, new_id, segment, span

if TYPE_CHECKING:
    from ._client import AsyncClient

Output = TypeVar("Output", covariant=True)


class AsyncExecution(Generic[Output]):
    """An execution, together with the executions that it continues as. Making a handle calls nothing."""

    def __init__(self, client: "AsyncClient", id: str, *, joined: bool = False) -> None:
        self._connection: Connection = client._connection
        self._path = f"/v1/executions/{segment(id)}"
        self.id = id
        self.joined = joined
        """True if the start that returned this handle found an execution with its id."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id!r}>"

    async def result(self, *, timeout: Duration | None = None) -> Output:
        """Waits for the output. Raises `ExecutionFailed` if the execution fails or is cancelled."""
        output: Output = await await_result(
            self._connection, lambda wait: read_progress(self._connection, self.id, wait), timeout
        )
        return output

    async def status(self) -> ExecutionStatus:
        """Returns the current status. Unlike `state`, it needs only the action `watch`."""
        status: ExecutionStatus = await self._connection.get(f"{self._path}/result")
        return status

    async def state(self) -> ExecutionState:
        """Returns the current status, attributes and surfaces, and what the execution waits on."""
        state: ExecutionState = await self._connection.get(self._path, {"limit": 0})
        return state

    async def request(
        self, name: str, payload: object = None, *, id: str | None = None, timeout: Duration | None = None
    ) -> Any:
        """Calls one of the flow's handlers, and returns its output. Raises `RequestFailed` if it fails.

        A request with an `id` that the execution has seen gets the first reply.
        """
        body = fields(name=name, payload=payload)
        return await post_request(self._connection, f"{self._path}/requests", body, id, timeout)

    async def send(self, topic: str, payload: object = None, *, id: str | None = None) -> None:
        """Puts a message in the execution's inbox. The inbox takes only one message with each `id`."""
        body = fields(topic=topic, payload=payload, message_id=new_id() if id is None else id)
        with repeatable_with(body["messageId"]):
            await self._connection.post(f"{self._path}/messages", body)

    async def wait_for_gate(self, gate: str, *, timeout: Duration | None = None) -> Waiting:
        """Waits until the gate is open, and returns it with its `view` and `viewDigest`."""
        deadline = self._connection.deadline(timeout)
        sighting = await _gates.find_gate(self._connection, self._path, gate, deadline, retry_until=deadline)
        if sighting.gate:
            return sighting.gate
        message = f"{self.id} is {sighting.state['status']}, and has no open gate `{gate}`"
        raise WaitTimeout(message, self.id) if deadline.has_passed() else LoomError(message)

    async def answer(
        self, gate: str, payload: object = None, *, view_digest: str | None = None, timeout: Duration = 10
    ) -> None:
        """Answers a gate, waiting up to `timeout` for it to open.

        If a person decided on the answer, pass the `view_digest` of the gate that they saw. Without it, this
        answers whichever gate of that name is open now.
        """
        await _gates.answer(self._connection, self._path, gate, payload, view_digest, Deadline(timeout))

    async def link(
        self, gate: str, *, for_: str | None = None, expires: Duration | None = None
    ) -> ApprovalLink:
        """Makes a link to a page on which a person can answer the gate that is open now.

        The log records `for_`, which says who the link is for, with the answer.
        """
        body = fields(gate=gate, for_=for_, expires=None if expires is None else span(expires))
        link: ApprovalLink = await self._connection.post(f"{self._path}/links", body)
        return link

    async def cancel(self, reason: str | None = None, *, force: bool = False) -> None:
        """Asks the execution to stop. With `force`, the flow does no cleanup."""
        try:
            await self._connection.post(f"{self._path}/cancel", fields(reason=reason, force=force))
        except ApiError as error:
            # The execution has ended since an earlier try, which is what the caller wanted.
            if not (error.status == 409 and error.is_repeat):
                raise

    async def events(
        self,
        *,
        after: str | None = None,
        on_progress: Callable[[ToolProgress], object] | None = None,
        on_child_progress: Callable[[ToolProgress], object] | None = None,
        on_status: Callable[[Status], object] | None = None,
    ) -> AsyncGenerator[Event, None]:
        """Yields each event once and in order, until the execution ends. It reconnects as needed.

        `after` is the `position` of an event that you already have. `on_progress` receives the progress of
        this execution's tools, and `on_child_progress` receives that of its descendants' tools.

        A token that lacks `read` gets only the user's side of an agent's messages. For such a token,
        `on_status` receives each change of status.
        """
        async with aclosing(follow(self._connection, f"{self._path}/stream", after)) as messages:
            async for message in messages:
                if not message.name:
                    event: Event = message.data
                    event["position"] = message.id
                    yield event
                elif message.name == "progress":
                    # A child's id is `PARENT/NAME`. `self.id` may lack its tenant, so only depths compare.
                    is_own = message.data["executionId"].count("/") == self.id.count("/")
                    if receive := on_progress if is_own else on_child_progress:
                        receive(message.data)
                elif message.name == "status" and on_status:
                    on_status(message.data["status"])

    async def transcript(self) -> AsyncGenerator[TranscriptMessage, None]:
        """Yields an agent's messages so far. A token that lacks `read` gets only the user's side."""
        query: dict[str, str] = {}
        while True:
            page = await self._connection.get(f"{self._path}/transcript", query)
            for message in page["messages"]:
                yield message
            if not page["more"]:
                return
            query = {"cursor": page["cursor"]}

    async def surface(self, name: str = "ui") -> Any:
        """Returns the value of a surface. It is `{}` until the flow publishes it."""
        return (await self._connection.get(f"{self._path}/surfaces/{segment(name)}"))["state"]

    async def watch_surface(self, name: str = "ui") -> AsyncGenerator[Any, None]:
        """Yields a published surface's value, and then each new value until the execution ends."""
        path = f"{self._path}/surfaces/{segment(name)}/stream"
        last = None
        async with aclosing(follow(self._connection, path, None)) as messages:
            async for message in messages:
                # After a reconnection, the server sends the current value again.
                text = repr(message.data["state"])
                if message.data["published"] and text != last:
                    last = text
                    yield message.data["state"]
