"""The exceptions that the client raises, and `Failure`, which a tool raises."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, Self, TypeAlias, get_args

from ._values import Duration, fields, millis

FailureKind: TypeAlias = Literal["permanent", "transient", "unknown"]


class LoomError(Exception):
    """The base class of the client's errors."""


class ApiError(LoomError):
    """The server refused a call. `code` is one of the HTTP API's error codes, such as `not-found`."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(status, code, message)
        self.status = status
        self.code = code
        self.message = message
        self.is_repeat = False
        """True if the server may have acted on an earlier try of this call, whose response was lost."""

    def __str__(self) -> str:
        return self.message


class Unavailable(LoomError):
    """The server could not be reached, or stayed too busy, for as long as the client retried."""

    def __init__(self, message: str, may_have_arrived: bool = True, retry_after: float = 0) -> None:
        super().__init__(message)
        self.may_have_arrived = may_have_arrived
        """False if the server has certainly not acted on the call."""
        self.retry_after = retry_after
        """The number of seconds that the server asked the client to wait."""
        self.id: str | None = None
        """The call's `id`, which the client may have generated. Pass it to repeat the call safely."""
        self.request_id: str | None = None
        """The id of the `Request` that came with a start."""
        self.message_id: str | None = None
        """The id of the `Message` that came with a start."""


@contextmanager
def repeatable_with(
    id: str, *, request_id: str | None = None, message_id: str | None = None
) -> Iterator[None]:
    """Gives an `Unavailable` that the block raises the ids with which the caller can repeat its call."""
    try:
        yield
    except Unavailable as error:
        error.id = id
        error.request_id = request_id
        error.message_id = message_id
        raise


class Unconfirmed(LoomError):
    """A response was lost, and the client can neither repeat the call safely nor learn what it did."""


class WaitTimeout(LoomError, TimeoutError):
    """The caller's `timeout` passed. This stops nothing on the server.

    `id` is the id of the execution or the request. Use it to wait again.
    """

    def __init__(self, message: str, id: str = "") -> None:
        super().__init__(message)
        self.id = id


class RemoteFailure(LoomError):
    """A flow or a request's handler failed. `id` is the id of the execution or the request."""

    def __init__(self, id: str, failure: Mapping[str, Any]) -> None:
        super().__init__(id, failure)
        self.id = id
        self.code: str = failure["code"]
        self.message: str = failure["message"]
        self.kind: FailureKind = failure["kind"]
        self.data: Any = failure.get("data")

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class ExecutionFailed(RemoteFailure):
    """An execution failed. If it was cancelled, `code` is `loom.cancelled`."""


class RequestFailed(RemoteFailure):
    """A request's handler failed."""


class Failure(Exception):
    """Raise this from a worker's tool or a mock, to tell Loom whether it may retry the step.

    Any other exception is reported as `unknown`.
    """

    def __init__(
        self,
        code: str,
        message: str,
        *,
        kind: FailureKind = "permanent",
        data: object = None,
        retry_after: Duration | None = None,
    ) -> None:
        super().__init__(code, message)
        if kind not in get_args(FailureKind):
            raise ValueError(f"a failure's kind must be one of {get_args(FailureKind)}, not {kind!r}")
        self.code = code
        self.message = message
        self.kind = kind
        self.data = data
        self.retry_after_ms = None if retry_after is None else millis(retry_after)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    @classmethod
    def permanent(cls, code: str, message: str, *, data: object = None) -> Self:
        """Creates a failure that a retry would not fix. Loom fails the step."""
        return cls(code, message, data=data)

    @classmethod
    def transient(
        cls, code: str, message: str, *, data: object = None, retry_after: Duration | None = None
    ) -> Self:
        """Creates a failure for work that did not take effect. Loom retries the step."""
        return cls(code, message, kind="transient", data=data, retry_after=retry_after)

    @classmethod
    def unknown(cls, code: str, message: str, *, data: object = None) -> Self:
        """Creates a failure for work that may have taken effect. Loom retries only an idempotent tool."""
        return cls(code, message, kind="unknown", data=data)


def failure_fields(failure: Failure) -> dict[str, Any]:
    # An exception's message may quote a file name that is not valid Unicode.
    message = str(failure.message).encode(errors="replace").decode()
    return fields(
        code=str(failure.code),
        message=message,
        kind=failure.kind,
        data=failure.data,
        retry_after_ms=failure.retry_after_ms,
    )
