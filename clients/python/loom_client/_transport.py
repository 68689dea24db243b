"""The only code that differs between blocking calls and asyncio.

All of the client's logic is in coroutines, which reach the outside only through a `Transport`. The methods of
`BlockingTransport` block and never suspend. So `run_blocking` can run those coroutines without an event loop.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Generator
from typing import Any, Protocol, TypeVar

import httpx

T = TypeVar("T")

_LOOPBACK_HOSTS = {"localhost", "127.0.0.1", "::1"}


class Transport(Protocol):
    async def open(self, request: httpx.Request) -> httpx.Response:
        """Sends `request`, and returns once the response's headers have arrived."""

    def read(self, response: httpx.Response) -> AsyncIterator[bytes]: ...

    async def release(self, response: httpx.Response) -> None: ...

    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None: ...


def _settings(url: str) -> dict[str, Any]:
    # A long poll holds its connection, so a limit on connections would make other calls wait behind it.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=32)
    # A proxy from the environment cannot reach this machine's loopback address.
    return {"limits": limits, "trust_env": httpx.URL(url).host not in _LOOPBACK_HOSTS}


class AsyncTransport:
    def __init__(self, url: str) -> None:
        self._http = httpx.AsyncClient(**_settings(url))

    async def open(self, request: httpx.Request) -> httpx.Response:
        return await self._http.send(request, stream=True)

    def read(self, response: httpx.Response) -> AsyncIterator[bytes]:
        return response.aiter_bytes()

    async def release(self, response: httpx.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        await self._http.aclose()


class BlockingTransport:
    def __init__(self, url: str) -> None:
        self._http = httpx.Client(**_settings(url))

    async def open(self, request: httpx.Request) -> httpx.Response:
        return self._http.send(request, stream=True)

    async def read(self, response: httpx.Response) -> AsyncIterator[bytes]:
        for chunk in response.iter_bytes():
            yield chunk

    async def release(self, response: httpx.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        self._http.close()


def run_blocking(call: Awaitable[T]) -> T:
    """Runs a call that uses a `BlockingTransport` to its end."""
    try:
        call.__await__().send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("a blocking call tried to wait for an event loop")


def iterate_blocking(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    try:
        while True:
            yield run_blocking(anext(items))
    except StopAsyncIteration:
        return
    finally:
        run_blocking(items.aclose())
