"""The client for asyncio. The blocking client runs these same methods."""

import builtins
from collections.abc import AsyncGenerator, Sequence
from typing import Any, Self, Unpack

from ._connection import Connection, Settings
from ._errors import ApiError, Failure, failure_fields, repeatable_with
from ._execution import AsyncExecution
from ._projections import AsyncProjections
from ._requests import AsyncEntity
from ._schedules import AsyncSchedules
from ._starts import Start
from ._tenants import AsyncTenants
from ._transport import AsyncTransport
from ._types import ExecutionSummary, Filters, Request, ScopedAction, ScopedToken, StartOptions
from ._values import Duration, check_options, encode, fields, names, new_id, span, timestamp
from ._views import AsyncViews

DEFAULT_RETRY_FOR = 60


class AsyncClient:
    """A client of one Loom server, for use on one event loop.

    `url` and `token` default to the environment variables `LOOM_SERVER` and `LOOM_TOKEN`. `tenant` is the
    tenant to act for, which a tenant's own token may leave out. While the server is unavailable, a call
    retries until its `timeout`, or for `retry_for` if it has none.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        tenant: str | None = None,
        retry_for: Duration = DEFAULT_RETRY_FOR,
    ) -> None:
        settings = Settings.resolve(url, token, tenant, retry_for)
        self._connection = Connection(settings, AsyncTransport(settings.url))

    @classmethod
    def _over(cls, connection: Connection) -> Self:
        client = cls.__new__(cls)
        client._connection = connection
        return client

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the client's connections."""
        await self._connection.transport.close()

    async def start(
        self, flow: str, input: object = None, **options: Unpack[StartOptions]
    ) -> AsyncExecution[Any]:
        """Starts an execution, and returns once the start is on disk."""
        start = Start(self._connection, flow, input, options)
        await start.send()
        return AsyncExecution(self, start.id, joined=start.joined)

    async def run(
        self,
        flow: str,
        input: object = None,
        *,
        timeout: Duration | None = None,
        **options: Unpack[StartOptions],
    ) -> Any:
        """Starts an execution, and returns its output. Raises `ExecutionFailed` if it fails."""
        return await Start(self._connection, flow, input, options).result(timeout)

    async def start_with_request(
        self,
        flow: str,
        input: object,
        request: Request,
        *,
        timeout: Duration | None = None,
        **options: Unpack[StartOptions],
    ) -> tuple[AsyncExecution[Any], Any]:
        """Starts or joins an execution with a first request.

        Returns the execution and the request's output.
        """
        start = Start(self._connection, flow, input, options)
        output = await start.reply(request, timeout)
        return AsyncExecution(self, start.id, joined=start.joined), output

    def execution(self, id: str) -> AsyncExecution[Any]:
        """Returns a handle for an existing execution."""
        return AsyncExecution(self, id)

    def entity(self, name: str, key: str) -> AsyncEntity:
        """Returns a handle for one key of an entity."""
        return AsyncEntity(self._connection, name, key)

    @property
    def schedules(self) -> AsyncSchedules:
        return AsyncSchedules(self._connection)

    @property
    def projections(self) -> AsyncProjections:
        return AsyncProjections(self._connection)

    @property
    def views(self) -> AsyncViews:
        return AsyncViews(self._connection)

    @property
    def tenants(self) -> AsyncTenants:
        return AsyncTenants(self._connection)

    async def mint_token(
        self,
        *,
        allow: Sequence[ScopedAction],
        execution: str | None = None,
        entity: tuple[str, str] | None = None,
        only: Sequence[str] | None = None,
        expires: Duration | None = None,
        for_: str | None = None,
    ) -> ScopedToken:
        """Makes a short-lived token for one execution or entity, such as a customer's browser may hold.

        Args:
            execution: The execution's id. Give either this or `entity`.
            entity: The entity's name and its key.
            only: The only gates, handlers, queries and topics that the token may name.
            expires: How long the token lasts. The default is one hour.
            for_: Who will hold the token. The log records this with what they do.
        """
        body = fields(
            allow=names("allow", allow),
            execution=execution,
            entity=None
            if entity is None
            else dict(zip(("flow", "key"), names("entity", entity), strict=True)),
            only=None if only is None else names("only", only),
            expires=None if expires is None else span(expires),
            for_=for_,
            tenant=self._connection.settings.tenant,
        )
        token: ScopedToken = await self._connection.post("/v1/scoped-tokens", body)
        return token

    def list(
        self, *, page_size: int | None = None, **filters: Unpack[Filters]
    ) -> AsyncGenerator[ExecutionSummary, None]:
        """Yields the executions that match every filter, newest first.

        It fetches each page when it is needed.
        """
        check_options(filters, Filters)
        query = fields(limit=page_size, tenant=self._connection.settings.tenant, **filters)
        if "attributes" in query:
            query["attributes"] = encode(query["attributes"]).decode()
        for name in query.keys() & {"since", "until"}:
            query[name] = timestamp(query[name])
        for name in query.keys() & {"olderThan", "newerThan"}:
            query[name] = span(query[name])
        return self._connection.pages("/v1/executions", query, "executions")

    async def publish(
        self, type: str, payload: object = None, *, id: str | None = None, subject: str | None = None
    ) -> builtins.list[str]:
        """Starts each flow that subscribes to `type`, once for each `id`. Returns the executions' ids."""
        id = new_id() if id is None else id
        body = fields(
            type=type, payload=payload, id=id, subject=subject, tenant=self._connection.settings.tenant
        )
        with repeatable_with(id):
            return list((await self._connection.post("/v1/events", body))["executions"])

    async def answer(self, correlation_key: str, payload: object = None, *, id: str | None = None) -> str:
        """Answers the open gate that has a correlation key, once for each `id`.

        Returns its execution's id.
        """
        body = fields(
            correlation_key=correlation_key,
            payload=payload,
            message_id=new_id() if id is None else id,
            tenant=self._connection.settings.tenant,
        )
        with repeatable_with(body["messageId"]):
            return str((await self._connection.post("/v1/answers", body))["executionId"])

    async def complete_task(self, attempt: str, output: object = None) -> None:
        """Completes a worker's task by its handle. Raises `ApiError` if that attempt is over."""
        await self._end_task(fields(attempt=attempt, output=output))

    async def fail_task(self, attempt: str, failure: Failure) -> None:
        """Fails a worker's task by its handle. Raises `ApiError` if that attempt is over."""
        await self._end_task(fields(attempt=attempt, error=failure_fields(failure)))

    async def _end_task(self, body: dict[str, Any]) -> None:
        try:
            await self._connection.post("/v1/tasks/complete", body)
        except ApiError as error:
            if not (error.status == 409 and error.is_repeat):
                raise

    async def keep_task(self, attempt: str, keep_for: Duration, *, progress: object = None) -> bool:
        """Keeps a worker's task claimed for `keep_for` from now. Returns true if it has been cancelled."""
        body = fields(attempt=attempt, keep_for=span(keep_for), progress=progress)
        return bool((await self._connection.post("/v1/tasks/heartbeat", body))["cancelled"])
