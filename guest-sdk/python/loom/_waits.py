"""Waiting for people, messages and time."""

from datetime import datetime
from typing import Any, TypeVar, overload

from . import _host, _json
from ._failure import parse
from ._operation import Operation
from ._shapes import shape
from ._time import Duration, millis, optional_millis

T = TypeVar("T")


@overload
def gate(
    name: str,
    answer: type[T],
    *,
    timeout: Duration | None = None,
    view: object = None,
    correlation_key: str | None = None,
) -> Operation[T]: ...
@overload
def gate(
    name: str,
    answer: object = Any,
    *,
    timeout: Duration | None = None,
    view: object = None,
    correlation_key: str | None = None,
) -> Operation[Any]: ...
def gate(
    name: str,
    answer: object = Any,
    *,
    timeout: Duration | None = None,
    view: object = None,
    correlation_key: str | None = None,
) -> Operation[Any]:
    """Waits for `loom resume ID NAME`. The host refuses an answer that does not fit the type `answer`."""
    request = _host.types.Gate(
        on=_host.text(name),
        timeout_ms=optional_millis(timeout),
        correlation_key=None if correlation_key is None else _host.text(correlation_key),
        view=_json.encode_optional(view),
        answer_schema=_json.encode_optional(shape(answer).schema or None),
        options=None,
    )
    return Operation(
        "loom.gate",
        lambda: _host.concurrent.suspend(request),
        lambda text: parse(text, answer, "invalid_answer", f"the answer to `{name}`"),
    )


@overload
def receive(topic: str, message: type[T]) -> Operation[T]: ...
@overload
def receive(topic: str, message: object = Any) -> Operation[Any]: ...
def receive(topic: str, message: object = Any) -> Operation[Any]:
    """Takes the oldest unread message of `topic`. One that lost a race may be awaited again.

    A message that does not fit the type `message` is consumed, and fails with `invalid_message`.
    """
    shape(message)  # A type with no JSON form must not cost a message.
    return Operation(
        "loom.receive",
        lambda: _host.concurrent.receive(_host.text(topic)),
        lambda text: parse(text, message, "invalid_message", f"a message on `{topic}`"),
        reopens=True,
    )


def sleep(duration: Duration) -> Operation[None]:
    """Waits for `duration`, counted from the `await`. Restarts do not move the deadline."""
    return _timer(_host.types.Timer_AfterMs(millis(duration)))


def sleep_until(time: datetime | float) -> Operation[None]:
    """Waits until `time`, which may be past. A number is as from `time.time()`."""
    return _timer(_host.types.Timer_AtMs(millis(time.timestamp() if isinstance(time, datetime) else time)))


def _timer(timer: Any) -> Operation[None]:
    return Operation("loom.sleep", lambda: _host.concurrent.sleep(timer), lambda _: None)
