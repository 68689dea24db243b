"""Queries over the rows of projections."""

import builtins
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from ._connection import Connection
from ._types import Conditions, ProjectionInfo, Row, RowPage, Totals
from ._values import fields, names, segment


class AsyncProjections:
    """The server's projections.

    `where` gives each field a value, or comparisons such as `{"gte": 5}`. `sort` is a field, and a `-` before
    it puts the highest first. A query can name only the fields of the projection's `index`.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def _query(self, name: str, **query: object) -> Any:
        body = fields(tenant=self._connection.settings.tenant, **query)
        return await self._connection.post(f"/v1/projections/{segment(name)}/query", body)

    async def rows(
        self,
        name: str,
        *,
        where: Conditions | None = None,
        sort: str | None = None,
        page_size: int | None = None,
    ) -> AsyncGenerator[Row, None]:
        """Yields the rows that match, fetching each page when it is needed."""
        cursor = None
        while True:
            page = await self.page(name, where=where, sort=sort, page_size=page_size, cursor=cursor)
            for row in page["rows"]:
                yield row
            if (cursor := page.get("next")) is None:
                return

    async def page(
        self,
        name: str,
        *,
        where: Conditions | None = None,
        sort: str | None = None,
        page_size: int | None = None,
        cursor: str | None = None,
    ) -> RowPage:
        """Returns one page of the rows that match. `cursor` is the `next` of the previous page."""
        page: RowPage = await self._query(name, where=where, sort=sort, limit=page_size, cursor=cursor)
        return page

    async def state(self, name: str, execution_id: str) -> Any:
        """Returns the state in an execution's newest row, or `None` if it has no row."""
        # Without an id, the query would return some other execution's row.
        segment(execution_id)
        rows = (await self._query(name, execution=execution_id))["rows"]
        return rows[0]["state"] if rows else None

    async def totals(
        self,
        name: str,
        *,
        where: Conditions | None = None,
        group_by: str | None = None,
        sum: Sequence[str] = (),
    ) -> Totals:
        """Counts the rows that match, and adds up the fields in `sum`."""
        totals: Totals = await self._query(
            name, where=where, group_by=group_by, sum=names("sum", sum), count=True
        )
        return totals

    async def list(self) -> builtins.list[ProjectionInfo]:
        """Returns every deployed projection, with its status."""
        return list((await self._connection.get("/v1/projections"))["projections"])

    async def rebuild(self, name: str) -> None:
        """Drops the rows, and starts to fold the logs again. A query retries until that is done."""
        await self._connection.post(f"/v1/projections/{segment(name)}/rebuild", {})
