"""Reading views as data, and using their buttons and forms."""

import builtins
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from decimal import Decimal
from typing import Any

from ._connection import Connection
from ._errors import repeatable_with
from ._requests import await_reply
from ._streams import follow
from ._types import ToolProgress, ViewFrame, ViewInfo
from ._values import Duration, encode, fields, new_id, segment, span


def _form_value(value: object) -> object:
    """The server takes a form's values as a browser gives them, so a number is text."""
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    return str(value) if is_number else value


class AsyncViews:
    """The server's views. `execution` is an execution's id. A view across executions takes none."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def list(self, *, execution: str | None = None) -> builtins.list[ViewInfo]:
        """Returns the declared views, or those of one execution."""
        return list((await self._connection.get("/v1/views", fields(execution=execution)))["views"])

    async def get(self, name: str, *, execution: str | None = None) -> ViewFrame:
        """Returns the view as it is now."""
        frame: ViewFrame = await self._connection.get(
            f"/v1/views/{segment(name)}", fields(execution=execution)
        )
        return frame

    async def watch(
        self,
        name: str,
        *,
        execution: str | None = None,
        on_progress: Callable[[ToolProgress], object] | None = None,
    ) -> AsyncGenerator[ViewFrame, None]:
        """Yields the view, and then yields it again each time it changes. It reconnects as needed.

        `on_progress` receives the provisional text for the view's `stream` components.
        """
        path = f"/v1/views/{segment(name)}/stream"
        last = None
        async with aclosing(follow(self._connection, path, None, fields(execution=execution))) as messages:
            async for message in messages:
                if message.name == "progress" and on_progress:
                    on_progress(message.data)
                elif not message.name:
                    frame: ViewFrame = message.data
                    # After a reconnection, the server sends the current frame again.
                    text = repr((frame["digest"], frame["ended"], frame["root"]))
                    if text != last:
                        last = text
                        yield frame

    async def act(
        self,
        frame: ViewFrame,
        component: str,
        values: Mapping[str, str | float | Decimal | bool] | None = None,
        *,
        id: str | None = None,
        timeout: Duration | None = None,
    ) -> Any:
        """Presses the button, or submits the form, whose id in `frame` is `component`.

        Returns the reply if the control makes a request. If the view has changed since `frame`, nothing
        happens, and this raises an `ApiError` whose code is `conflict`.
        """
        action_id = new_id() if id is None else id
        body = fields(
            execution=frame.get("executionId"),
            component=component,
            sequence=frame["sequence"],
            digest=frame["digest"],
            values={name: _form_value(value) for name, value in values.items()} if values else None,
            action_id=action_id,
        )
        path = f"/v1/views/{segment(frame['name'])}/actions"

        def send(wait: float) -> Awaitable[Any]:
            return self._connection.try_once(path, body=encode(body | {"wait": span(wait)}), wait=wait)

        with repeatable_with(action_id):
            return await await_reply(self._connection, action_id, send, timeout)
