"""Makes a worker's calls. A worker takes more responses for an outage than other callers do."""

from typing import Any

from .._connection import NOT_FROM_LOOM, Connection
from .._errors import ApiError, Unavailable


async def post_once(connection: Connection, path: str, body: bytes, wait: float = 0) -> Any:
    """Makes one try. A proxy that has lost its route to the server may respond with 404 or any 5xx."""
    try:
        return await connection.try_once(path, body=body, wait=wait)
    except ApiError as error:
        if error.code == NOT_FROM_LOOM and (error.status == 404 or error.status >= 500):
            raise Unavailable(error.message, may_have_arrived=error.status >= 500) from error
        raise
