"""Schedules that are made and managed at run time."""

import builtins
from collections.abc import AsyncGenerator
from typing import Any, Unpack

from ._connection import Connection
from ._errors import ApiError, repeatable_with
from ._types import Schedule, ScheduleOptions
from ._values import Time, check_options, fields, new_id, segment, timestamp


class AsyncSchedules:
    """The server's schedules. A schedule from a manifest cannot be set or deleted here."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._tenant = fields(tenant=connection.settings.tenant)

    async def _post(self, name: str, action: str, body: dict[str, Any]) -> Any:
        return await self._connection.post(f"/v1/schedules/{segment(name)}{action}", body | self._tenant)

    async def set(self, name: str, *, flow: str, cron: str, **options: Unpack[ScheduleOptions]) -> Schedule:
        """Creates or replaces a schedule."""
        check_options(options, ScheduleOptions)
        schedule: Schedule = await self._post(name, "", fields(flow=flow, cron=cron, **options))
        return schedule

    async def get(self, name: str) -> Schedule:
        """Returns a schedule. Raises `ApiError` if there is none with this name."""
        schedule: Schedule = await self._connection.get(f"/v1/schedules/{segment(name)}", self._tenant)
        return schedule

    def list(
        self, *, flow: str | None = None, prefix: str | None = None, page_size: int | None = None
    ) -> AsyncGenerator[Schedule, None]:
        """Yields the schedules that match, fetching each page when it is needed."""
        query = fields(flow=flow, prefix=prefix, limit=page_size) | self._tenant
        return self._connection.pages("/v1/schedules", query, "schedules")

    async def delete(self, name: str) -> None:
        """Deletes a schedule. The executions that it has started go on."""
        try:
            await self._post(name, "/delete", {})
        except ApiError as error:
            if not (error.status == 404 and error.is_repeat):
                raise

    async def pause(self, name: str) -> Schedule:
        """Stops a schedule from starting executions, until `resume`."""
        schedule: Schedule = await self._post(name, "/pause", {})
        return schedule

    async def resume(self, name: str) -> Schedule:
        """Lets a paused schedule start executions again."""
        schedule: Schedule = await self._post(name, "/resume", {})
        return schedule

    async def run(self, name: str, *, id: str | None = None) -> builtins.list[str]:
        """Runs a schedule now, once for each `id`. Returns the ids of the executions."""
        id = new_id() if id is None else id
        with repeatable_with(id):
            response = await self._post(name, "/run", {"id": id})
        return list(response["executions"])

    async def backfill(self, name: str, start: Time, end: Time) -> builtins.list[str]:
        """Runs a schedule for each of its times between `start` and `end`. Returns the executions' ids."""
        response = await self._post(name, "/backfill", {"from": timestamp(start), "to": timestamp(end)})
        return list(response["executions"])
