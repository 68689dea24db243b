"""`Failure`, the error type of flows, tools and operations."""

import json
from typing import Any, Literal, Self, TypeAlias, TypeVar, get_args

from . import _host, _json
from ._time import Duration, optional_millis

T = TypeVar("T")

FailureKind: TypeAlias = Literal["permanent", "transient", "unknown"]
"""Tells the host whether it may retry a tool that failed. See the constructors of `Failure`."""

TIMEOUT = "loom.timeout"


class Failure(Exception):
    """Why a flow, a tool or an operation failed.

    `code` is stable and machine-readable, and `message` is for people to read. Codes that start with
    `loom.` are reserved for Loom. To create a failure, use `permanent`, `transient` or `unknown`.
    """

    def __init__(
        self,
        code: str,
        message: str,
        *,
        data: object = None,
        kind: FailureKind = "permanent",
        retry_after: Duration | None = None,
    ) -> None:
        super().__init__(code, message)
        if kind not in get_args(FailureKind):
            raise ValueError(f"a failure's kind must be one of {get_args(FailureKind)}, not {kind!r:.60}")
        # Validate `retry_after` here, so that the traceback shows the line that passed an invalid value.
        optional_millis(retry_after)
        self.code = code
        self.message = message
        self.kind = kind
        self.retry_after = retry_after
        self.failed_compensations: list[Failure] = []
        """The compensators that failed while a saga was handling this failure, in the order that they ran."""
        # The data stays as JSON text, so that a failure passes through a flow unchanged.
        self._data = _json.encode_optional(data)
        self._hides_cancellation = False

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    @classmethod
    def permanent(cls, code: str, message: str, *, data: object = None) -> Self:
        """Creates a failure that a retry would not fix. The host fails the step."""
        return cls(code, message, data=data)

    @classmethod
    def transient(
        cls, code: str, message: str, *, data: object = None, retry_after: Duration | None = None
    ) -> Self:
        """Creates a failure for work that did not take effect.

        The host retries the step. If you pass `retry_after`, it waits at least that long first.
        """
        return cls(code, message, data=data, kind="transient", retry_after=retry_after)

    @classmethod
    def unknown(cls, code: str, message: str, *, data: object = None) -> Self:
        """Creates a failure for work that may or may not have taken effect.

        The host retries a pure or idempotent tool. For any other tool, the step waits for `loom resolve`.
        """
        return cls(code, message, data=data, kind="unknown")

    @property
    def data(self) -> Any:
        """This failure's own data, as parsed JSON. Unlike `data_as`, it does not unwrap `loom.failed`."""
        return json.loads(self._data or "null")

    def data_as(self, kind: type[T]) -> T | None:
        """Returns the data of the `root` failure as the type `kind`.

        Returns `None` if there is no data, or if the data does not match that type.
        """
        try:
            data: T = _json.decode(self.root()._data or "null", kind)
        except ValueError:
            return None
        return data

    def root(self) -> "Failure":
        """Returns the original failure, with every `loom.failed` wrapper removed."""
        match self.code, self.data:
            case "loom.failed", {"code": code, "message": message, "kind": kind, **rest}:
                return Failure(code, message, data=rest.get("data"), kind=kind).root()
        return self

    def is_timeout(self) -> bool:
        """Returns true if this operation timed out. A timeout inside a tool or a child does not count."""
        return self.code == TIMEOUT

    def is_cancelled(self) -> bool:
        """Returns true if this execution was cancelled.

        Either this failure is the cancellation, or the cancellation arrived while `saga` or `parallel` was
        handling this failure.
        """
        return self.code == "loom.cancelled" or self._hides_cancellation


def is_cancellation(error: BaseException | None) -> bool:
    return isinstance(error, Failure) and error.is_cancelled()


def leaf_exceptions(error: BaseException) -> list[BaseException]:
    """Flattens nested exception groups into a list. For any other exception, returns `[error]`."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for member in error.exceptions for leaf in leaf_exceptions(member)]
    return [error]


def keep_cancellation(error: BaseException, discarded: BaseException | None) -> None:
    """Marks `error` as cancelled if `discarded` is the execution's cancellation.

    Call it before you discard an exception in favour of `error`, because the host delivers a cancellation
    only once.
    """
    if isinstance(error, Failure):
        error._hides_cancellation |= is_cancellation(discarded)


def parse(text: str, hint: Any, code: str, what: str) -> Any:
    """Parses JSON that came from the host as the type `hint`.

    If it does not match, raises a `Failure` with `code` and a message that starts with `what`.
    """
    try:
        return _json.decode(text, hint)
    except ValueError as error:
        raise Failure(code, f"{what} is not valid: {error}") from None


def load(value: object, hint: Any, code: str, what: str) -> Any:
    """Like `parse`, but for JSON that `json.loads` has already read."""
    try:
        return _json.load(value, hint)
    except ValueError as error:
        raise Failure(code, f"{what} is not valid: {error}") from None


def from_host(record: Any) -> Failure:
    retry_after = None if record.retry_after_ms is None else record.retry_after_ms / 1000
    failure = Failure(record.code, record.message, kind=record.kind.name.lower(), retry_after=retry_after)
    failure._data = record.data
    return failure


def to_host(failure: Failure) -> Any:
    code = _host.wit_string(str(failure.code))
    message = _host.wit_string(str(failure.message))
    kind = _host.types.FailureKind[failure.kind.upper()]
    return _host.types.Failure(code, message, failure._data, kind, optional_millis(failure.retry_after))
