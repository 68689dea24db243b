"""Tenants that are created at run time."""

from collections.abc import AsyncGenerator
from typing import Any

from ._connection import Connection
from ._errors import ApiError
from ._types import Budget, Tenant
from ._values import check_options, fields, segment, span


def _budget_fields(budget: Budget) -> dict[str, Any]:
    check_options(budget, Budget)
    body = fields(**budget)
    for name in body.keys() & {"time", "per"}:
        body[name] = span(body[name])
    return body


class AsyncTenants:
    """The server's tenants. These calls need an operator's token."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def set(self, name: str, *, budget: Budget | None = None) -> Tenant:
        """Creates a tenant if it does not exist. `budget` replaces its budget, and `{}` removes it."""
        body = {} if budget is None else {"budget": _budget_fields(budget)}
        tenant: Tenant = await self._connection.post(f"/v1/tenants/{segment(name)}", body)
        return tenant

    def list(self) -> AsyncGenerator[Tenant, None]:
        """Yields every tenant, fetching each page when it is needed."""
        return self._connection.pages("/v1/tenants", {}, "tenants")

    async def delete(self, name: str) -> None:
        """Deletes a tenant, so that nothing new starts for it. Its executions stay."""
        try:
            await self._connection.post(f"/v1/tenants/{segment(name)}/delete", {})
        except ApiError as error:
            if not (error.status == 404 and error.is_repeat):
                raise
