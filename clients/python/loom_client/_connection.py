"""Makes calls to one server, and retries them.

A caller makes a call safe to repeat before it comes here, usually by giving it an id.
"""

import json
import logging
import math
import os
import random
import ssl
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Self, TypeAlias, TypeVar

import httpx

from ._errors import ApiError, LoomError, Unavailable
from ._transport import Transport
from ._values import Duration, encode, seconds

T = TypeVar("T")

log = logging.getLogger("loom_client")

# These times are in seconds.
_LONGEST_POLL = 30.0
_CONNECT_TIMEOUT = 10.0
# How long the server may stay silent, beyond the time that a call asks it to wait.
_RESPONSE_TIMEOUT = 30.0
_FIRST_BACKOFF = 0.05
_LONGEST_BACKOFF = 2.0

# With these statuses, the server has stored nothing.
_BUSY = {408, 429}
# A proxy responds with 502 or 504 while the server behind it restarts.
_DOWN = {502, 503, 504}

NOT_FROM_LOOM = "http"
"""The code of an `ApiError` whose response is not one of Loom's errors, and so comes from a proxy."""


class Progress(Enum):
    """How far something that a caller waits for has got."""

    NOT_BEGUN = auto()
    UNDER_WAY = auto()
    DONE = auto()


Ask: TypeAlias = Callable[[float], Awaitable[Progress]]
"""Asks the server once. It takes the number of seconds that the server may wait."""


class Deadline:
    """The time at which a caller stops waiting."""

    def __init__(self, timeout: Duration | None) -> None:
        self.is_set = timeout is not None
        self._time = math.inf if timeout is None else time.monotonic() + seconds(timeout)

    def remaining(self) -> float:
        return max(self._time - time.monotonic(), 0)

    def has_passed(self) -> bool:
        return self.remaining() == 0


@dataclass(frozen=True)
class Settings:
    url: str
    token: str = field(repr=False)
    tenant: str | None
    retry_for: float

    @classmethod
    def resolve(cls, url: str | None, token: str | None, tenant: str | None, retry_for: Duration) -> Self:
        """Checks a client's arguments, and takes the missing ones from the environment."""
        url = os.environ.get("LOOM_SERVER", "") if url is None else url
        token = (os.environ.get("LOOM_TOKEN", "") if token is None else token).strip()
        if not url:
            raise ValueError("give the server's URL, as `url` or in LOOM_SERVER")
        try:
            parsed = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise ValueError(f"the server's URL is invalid: {error}") from None
        if parsed.scheme not in ("http", "https") or not parsed.host:
            raise ValueError("the server's URL must start with http:// or https://, followed by a host")
        if not token:
            raise ValueError("give a token, as `token` or in LOOM_TOKEN")
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token contains characters that a token cannot have")
        return cls(url.rstrip("/"), token, tenant, seconds(retry_for))


class Backoff:
    """Spaces out the tries of one call, and decides when to give up."""

    def __init__(self, transport: Transport, retry_for: float, deadline: Deadline | None = None) -> None:
        self._transport = transport
        self._retry_for = retry_for
        self._deadline = deadline if deadline and deadline.is_set else None
        self._delay = _FIRST_BACKOFF
        self.may_have_arrived = False

    async def pause(self, error: Unavailable) -> None:
        """Sleeps until the next try is due. Raises `error` if there is no time left."""
        self.may_have_arrived |= error.may_have_arrived
        if self._deadline is None:
            self._deadline = Deadline(None if self._retry_for == math.inf else self._retry_for)
        if self._deadline.has_passed():
            error.may_have_arrived = self.may_have_arrived
            raise error
        if self._delay == _FIRST_BACKOFF:
            log.warning("%s; trying again", error)
        delay = error.retry_after + self._delay * random.uniform(0.5, 1)
        self._delay = min(self._delay * 2, _LONGEST_BACKOFF)
        await self._transport.sleep(min(delay, self._deadline.remaining()))


class Connection:
    def __init__(self, settings: Settings, transport: Transport) -> None:
        self.settings = settings
        self.transport = transport

    def with_transport(self, transport: Transport) -> "Connection":
        return Connection(self.settings, transport)

    def backoff(self, deadline: Deadline | None = None) -> Backoff:
        return Backoff(self.transport, self.settings.retry_for, deadline)

    def deadline(self, timeout: Duration | None) -> Deadline:
        """Returns the deadline of a wait for a result or a reply."""
        return Deadline(timeout)

    async def get(
        self, path: str, query: Mapping[str, Any] | None = None, deadline: Deadline | None = None
    ) -> Any:
        return await self.retry(lambda: self.try_once(path, query=query), deadline)

    async def post(self, path: str, body: Mapping[str, Any]) -> Any:
        encoded = encode(body)
        return await self.retry(lambda: self.try_once(path, body=encoded))

    async def retry(self, attempt: Callable[[], Awaitable[T]], deadline: Deadline | None = None) -> T:
        backoff = self.backoff(deadline)
        while True:
            try:
                return await attempt()
            except Unavailable as error:
                await backoff.pause(error)
            except ApiError as error:
                error.is_repeat = backoff.may_have_arrived
                raise

    async def poll(self, ask: Ask, deadline: Deadline) -> bool:
        """Asks until the answer is `DONE`. Returns false if the deadline passes first."""
        has_arrived = False

        async def ask_and_remember(wait: float) -> Progress:
            nonlocal has_arrived
            try:
                progress = await ask(wait)
            except Unavailable as error:
                # Each round retries afresh, and does not know that an earlier round reached the server.
                error.may_have_arrived |= has_arrived
                raise
            has_arrived = True
            return progress

        return await self._poll(ask_and_remember, deadline)

    async def _poll(self, ask: Ask, deadline: Deadline) -> bool:
        while True:
            progress = await self.retry(lambda: ask(min(deadline.remaining(), _LONGEST_POLL)), deadline)
            if progress is Progress.DONE:
                return True
            if deadline.has_passed():
                return False
            # A server that is stopping responds without waiting.
            await self.transport.sleep(_FIRST_BACKOFF)

    async def pages(self, path: str, query: Mapping[str, Any], key: str) -> AsyncGenerator[Any, None]:
        """Yields the items under `key` on each page of a list."""
        while True:
            page = await self.get(path, query)
            for item in page[key]:
                yield item
            if page.get("next") is None:
                return
            query = {**query, "cursor": page["next"]}

    async def try_once(
        self, path: str, *, query: Mapping[str, Any] | None = None, body: bytes | None = None, wait: float = 0
    ) -> Any:
        """Makes one call, which is a POST if it has a body. `wait` is how long it asks the server to wait."""
        async with aclosing(self.stream(path, query=query, body=body, wait=wait)) as chunks:
            content = b"".join([chunk async for chunk in chunks])
        try:
            return json.loads(content)
        except ValueError as error:
            raise LoomError(f"the response to {path} is not JSON; is the URL a Loom server's?") from error

    async def stream(
        self,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        wait: float = 0,
    ) -> AsyncGenerator[bytes, None]:
        """Makes one call, and yields the body of a successful response as it arrives."""
        timeout = httpx.Timeout(wait + _RESPONSE_TIMEOUT, connect=_CONNECT_TIMEOUT)
        headers = {"authorization": f"Bearer {self.settings.token}", **(headers or {})}
        if body is not None:
            headers["content-type"] = "application/json"
        request = httpx.Request(
            "GET" if body is None else "POST",
            self.settings.url + path,
            params=query,
            headers=headers,
            content=body,
            extensions={"timeout": timeout.as_dict()},
        )
        try:
            response = await self.transport.open(request)
            try:
                if not response.is_success:
                    content = b"".join([chunk async for chunk in self.transport.read(response)])
                    raise _refusal(response, content)
                async for chunk in self.transport.read(response):
                    yield chunk
            finally:
                await self.transport.release(response)
        except httpx.TransportError as error:
            raise _network_error(request.url, error) from error


def _refusal(response: httpx.Response, content: bytes) -> LoomError:
    status = response.status_code
    try:
        error = json.loads(content)["error"]
        refusal = ApiError(status, error["code"], error["message"])
    except (ValueError, KeyError, TypeError):
        refusal = ApiError(
            status, NOT_FROM_LOOM, f"the server responded with {status} {response.reason_phrase}"
        )
    if status not in _BUSY | _DOWN:
        return refusal
    retry_after = response.headers.get("retry-after", "")
    return Unavailable(refusal.message, status in _DOWN, int(retry_after) if retry_after.isdecimal() else 0)


def _network_error(url: httpx.URL, error: httpx.TransportError) -> LoomError:
    message = f"no response from {url.netloc.decode()}: {str(error) or type(error).__name__}"
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return LoomError(message)
        cause = cause.__cause__ or cause.__context__
    return Unavailable(message, not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout))
