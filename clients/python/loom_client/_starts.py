"""Starting an execution, alone or together with a wait for its result or for a first reply."""

from contextlib import AbstractContextManager
from typing import Any

from ._connection import Connection
from ._errors import ApiError, Unavailable, Unconfirmed, repeatable_with
from ._requests import await_reply
from ._results import await_result, read_progress
from ._types import Request, StartOptions
from ._values import Duration, check_options, encode, fields, new_id, segment, snapshot, span, timestamp


class Start:
    """One call's start. All its tries have the same ids, so it starts one execution."""

    def __init__(self, connection: Connection, flow: str, input: object, options: StartOptions) -> None:
        check_options(options, StartOptions)
        body = fields(flow=flow, input=input, tenant=connection.settings.tenant, **options)
        body.setdefault("id", new_id())
        if "at" in body:
            body["at"] = timestamp(body["at"])
        if "after" in body:
            body["after"] = span(body["after"])
        if message := options.get("message"):
            message_id = new_id() if message.id is None else message.id
            body["message"] = fields(topic=message.topic, payload=message.payload, message_id=message_id)
        self._connection = connection
        self._body = snapshot(body)
        self._runs_anew = options.get("if_ended") == "anew"
        self.id = ""
        """The execution's id, once the server has responded."""
        self.joined = False

    async def _try(self, extra_fields: dict[str, Any], wait: float = 0) -> Any:
        body = encode({**self._body, **extra_fields})
        try:
            progress = await self._connection.try_once("/v1/executions", body=body, wait=wait)
        except Unavailable as error:
            # If the new run has already ended, a repeat would make yet another.
            if error.may_have_arrived and self._runs_anew and not self.id:
                message = (
                    f"the response was lost, so {self._body['id']} may or may not have run anew: {error}"
                )
                raise Unconfirmed(message) from error
            raise
        if not self.id:
            self.id = progress["executionId"]
            self.joined = progress.get("joined", False)
            self._body.pop("ifEnded", None)
        return progress

    def _repeatable(self, request_id: str | None = None) -> AbstractContextManager[None]:
        message_id = self._body.get("message", {}).get("messageId")
        return repeatable_with(self._body["id"], request_id=request_id, message_id=message_id)

    async def send(self) -> None:
        with self._repeatable():
            await self._connection.retry(lambda: self._try({}))

    async def result(self, timeout: Duration | None) -> Any:
        may_read = True

        async def read(wait: float) -> Any:
            nonlocal may_read
            if self.id and may_read:
                try:
                    return await read_progress(self._connection, self.id, wait)
                except ApiError as error:
                    if error.status != 403:
                        raise
                    # A token without `read` gets the result of its own execution by repeating the start.
                    may_read = False
            # A start that cannot be repeated does not wait, so that its response is unlikely to be lost.
            if self._runs_anew and not self.id:
                wait = 0
            return await self._try({"wait": span(wait)}, wait)

        with self._repeatable():
            return await await_result(self._connection, read, timeout)

    async def reply(self, request: Request, timeout: Duration | None) -> Any:
        request_id = new_id() if request.id is None else request.id
        body = snapshot(fields(name=request.name, payload=request.payload, request_id=request_id))

        async def send(wait: float) -> Any:
            timed = {**body, "wait": span(wait)}
            if not self.id:
                return (await self._try({"request": timed}, wait))["reply"]
            path = f"/v1/executions/{segment(self.id)}/requests"
            return await self._connection.try_once(path, body=encode(timed), wait=wait)

        with self._repeatable(request_id):
            return await await_reply(self._connection, request_id, send, timeout)
