"""The client for blocking code. Each class runs the methods of its asyncio twin on a `BlockingTransport`."""

import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

from ._client import DEFAULT_RETRY_FOR, AsyncClient
from ._connection import Connection, Settings
from ._execution import AsyncExecution, Output
from ._projections import AsyncProjections
from ._requests import AsyncEntity
from ._schedules import AsyncSchedules
from ._tenants import AsyncTenants
from ._transport import BlockingTransport, iterate_blocking, run_blocking
from ._types import Request, StartOptions
from ._values import Duration
from ._views import AsyncViews

Twin = TypeVar("Twin")
P = ParamSpec("P")
T = TypeVar("T")


class _Blocking(Generic[Twin]):
    def __init__(self, twin: Twin) -> None:
        self._twin = twin


def _method(
    method: Callable[Concatenate[Twin, P], Awaitable[T]],
) -> Callable[Concatenate[_Blocking[Twin], P], T]:
    def call(self: _Blocking[Twin], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(method(self._twin, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


def _generator(
    method: Callable[Concatenate[Twin, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[_Blocking[Twin], P], Generator[T, None, None]]:
    def call(self: _Blocking[Twin], /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        return iterate_blocking(method(self._twin, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


class Execution(_Blocking[AsyncExecution[Any]], Generic[Output]):
    """An execution, together with the executions that it continues as. Making a handle calls nothing."""

    def __init__(self, client: "Client", id: str, *, joined: bool = False) -> None:
        super().__init__(client._twin.execution(id))
        self.id = id
        self.joined = joined
        """True if the start that returned this handle found an execution with its id."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id!r}>"

    def result(self, *, timeout: Duration | None = None) -> Output:
        """Waits for the output. Raises `ExecutionFailed` if the execution fails or is cancelled."""
        output: Output = run_blocking(self._twin.result(timeout=timeout))
        return output

    status = _method(AsyncExecution[Any].status)
    state = _method(AsyncExecution[Any].state)
    request = _method(AsyncExecution[Any].request)
    send = _method(AsyncExecution[Any].send)
    wait_for_gate = _method(AsyncExecution[Any].wait_for_gate)
    answer = _method(AsyncExecution[Any].answer)
    link = _method(AsyncExecution[Any].link)
    cancel = _method(AsyncExecution[Any].cancel)
    events = _generator(AsyncExecution[Any].events)
    transcript = _generator(AsyncExecution[Any].transcript)
    surface = _method(AsyncExecution[Any].surface)
    watch_surface = _generator(AsyncExecution[Any].watch_surface)


class Entity(_Blocking[AsyncEntity]):
    """One key of an entity. The first request creates it."""

    def __init__(self, twin: AsyncEntity) -> None:
        super().__init__(twin)
        self.name = twin.name
        self.key = twin.key

    request = _method(AsyncEntity.request)


class Schedules(_Blocking[AsyncSchedules]):
    """The server's schedules. A schedule from a manifest cannot be set or deleted here."""

    set = _method(AsyncSchedules.set)
    get = _method(AsyncSchedules.get)
    list = _generator(AsyncSchedules.list)
    delete = _method(AsyncSchedules.delete)
    pause = _method(AsyncSchedules.pause)
    resume = _method(AsyncSchedules.resume)
    run = _method(AsyncSchedules.run)
    backfill = _method(AsyncSchedules.backfill)


class Projections(_Blocking[AsyncProjections]):
    """The server's projections. `AsyncProjections` explains the arguments of a query."""

    rows = _generator(AsyncProjections.rows)
    page = _method(AsyncProjections.page)
    state = _method(AsyncProjections.state)
    totals = _method(AsyncProjections.totals)
    list = _method(AsyncProjections.list)
    rebuild = _method(AsyncProjections.rebuild)


class Views(_Blocking[AsyncViews]):
    """The server's views. `execution` is an execution's id. A view across executions takes none."""

    list = _method(AsyncViews.list)
    get = _method(AsyncViews.get)
    watch = _generator(AsyncViews.watch)
    act = _method(AsyncViews.act)


class Tenants(_Blocking[AsyncTenants]):
    """The server's tenants. These calls need an operator's token."""

    set = _method(AsyncTenants.set)
    list = _generator(AsyncTenants.list)
    delete = _method(AsyncTenants.delete)


class Client(_Blocking[AsyncClient]):
    """A client of one Loom server. Several threads may share it.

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
        super().__init__(AsyncClient._over(Connection(settings, BlockingTransport(settings.url))))

    @classmethod
    def _over(cls, connection: Connection) -> Self:
        client = cls.__new__(cls)
        client._twin = AsyncClient._over(connection)
        return client

    @property
    def _connection(self) -> Connection:
        return self._twin._connection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self, flow: str, input: object = None, **options: Unpack[StartOptions]) -> Execution[Any]:
        """Starts an execution, and returns once the start is on disk."""
        started = run_blocking(self._twin.start(flow, input, **options))
        return Execution(self, started.id, joined=started.joined)

    def start_with_request(
        self,
        flow: str,
        input: object,
        request: Request,
        *,
        timeout: Duration | None = None,
        **options: Unpack[StartOptions],
    ) -> tuple[Execution[Any], Any]:
        """Starts or joins an execution with a first request.

        Returns the execution and the request's output.
        """
        call = self._twin.start_with_request(flow, input, request, timeout=timeout, **options)
        started, output = run_blocking(call)
        return Execution(self, started.id, joined=started.joined), output

    def execution(self, id: str) -> Execution[Any]:
        """Returns a handle for an existing execution."""
        return Execution(self, id)

    def entity(self, name: str, key: str) -> Entity:
        """Returns a handle for one key of an entity."""
        return Entity(self._twin.entity(name, key))

    @property
    def schedules(self) -> Schedules:
        return Schedules(self._twin.schedules)

    @property
    def projections(self) -> Projections:
        return Projections(self._twin.projections)

    @property
    def views(self) -> Views:
        return Views(self._twin.views)

    @property
    def tenants(self) -> Tenants:
        return Tenants(self._twin.tenants)

    close = _method(AsyncClient.close)
    run = _method(AsyncClient.run)
    list = _generator(AsyncClient.list)
    mint_token = _method(AsyncClient.mint_token)
    publish = _method(AsyncClient.publish)
    answer = _method(AsyncClient.answer)
    complete_task = _method(AsyncClient.complete_task)
    fail_task = _method(AsyncClient.fail_task)
    keep_task = _method(AsyncClient.keep_task)
