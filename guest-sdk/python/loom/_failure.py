"""The one error type of flows and tools."""

import json
from typing import Any, Literal, Self, TypeAlias, TypeVar, get_args

from . import _host, _json
from ._time import Duration, optional_millis

T = TypeVar("T")

FailureKind: TypeAlias = Literal["permanent", "transient", "unknown"]
"""Tells the host whether to try a tool again."""

TIMEOUT = "loom.timeout"


class Failure(Exception):
    """Why a flow, a tool or an operation failed. Codes that start with `loom.` are the host's."""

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
            raise ValueError(f"a failure's kind is one of {get_args(FailureKind)}, not {kind!r:.60}")
        optional_millis(retry_after)  # A wrong one is reported at the line that gave it.
        self.code = code
        self.message = message
        self.kind = kind
        self.retry_after = retry_after
        self.failed_compensations: list[Failure] = []
        """The compensators that failed while a saga unwound from this failure, in the order they ran."""
        # Kept as text, so that a failure passes through a flow unchanged.
        self._data = _json.encode_optional(data)
        self._hides_cancellation = False

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    @classmethod
    def permanent(cls, code: str, message: str, *, data: object = None) -> Self:
        """A failure that another attempt would repeat."""
        return cls(code, message, data=data)

    @classmethod
    def transient(
        cls, code: str, message: str, *, data: object = None, retry_after: Duration | None = None
    ) -> Self:
        """A failure that had no effect and is worth another attempt."""
        return cls(code, message, data=data, kind="transient", retry_after=retry_after)

    @classmethod
    def unknown(cls, code: str, message: str, *, data: object = None) -> Self:
        """A failure after which the work may or may not have taken effect."""
        return cls(code, message, data=data, kind="unknown")

    @property
    def data(self) -> Any:
        """This failure's own data, as parsed JSON."""
        return json.loads(self._data or "null")

    def data_as(self, kind: type[T]) -> T | None:
        """The data of the `root` failure, if it has any and that is a `kind`."""
        try:
            data: T = _json.decode(self.root()._data or "null", kind)
        except ValueError:
            return None
        return data

    def root(self) -> "Failure":
        """The failure as it was first raised, inside any number of `loom.failed` wrappers."""
        match self.code, self.data:
            case "loom.failed", {"code": code, "message": message, "kind": kind, **rest}:
                return Failure(code, message, data=rest.get("data"), kind=kind).root()
        return self

    def is_timeout(self) -> bool:
        """Whether this operation ran out of time. A timeout inside a tool or child does not count."""
        return self.code == TIMEOUT

    def is_cancelled(self) -> bool:
        """Whether this execution was cancelled: as this failure, or while `saga` or `parallel` unwound."""
        return self.code == "loom.cancelled" or self._hides_cancellation


def is_cancellation(error: BaseException | None) -> bool:
    return isinstance(error, Failure) and error.is_cancelled()


def leaves(error: BaseException) -> list[BaseException]:
    """The exceptions in a group, however deep, or else `error` alone."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for member in error.exceptions for leaf in leaves(member)]
    return [error]


def supersede(error: BaseException, later: BaseException | None) -> None:
    """Drops a later error in favour of `error`, but remembers a cancellation: that comes only once."""
    if isinstance(error, Failure):
        error._hides_cancellation |= is_cancellation(later)


def parse(text: str, hint: Any, code: str, what: str) -> Any:
    """Reads JSON from outside. If it is not a `hint`, the failure has this `code` and names `what`."""
    try:
        return _json.decode(text, hint)
    except ValueError as error:
        raise Failure(code, f"{what} is not valid: {error}") from None


def from_host(record: Any) -> Failure:
    retry_after = None if record.retry_after_ms is None else record.retry_after_ms / 1000
    failure = Failure(record.code, record.message, kind=record.kind.name.lower(), retry_after=retry_after)
    failure._data = record.data
    return failure


def to_host(failure: Failure) -> Any:
    code, message = _host.text(str(failure.code)), _host.text(str(failure.message))
    kind = _host.types.FailureKind[failure.kind.upper()]
    return _host.types.Failure(code, message, failure._data, kind, optional_millis(failure.retry_after))
